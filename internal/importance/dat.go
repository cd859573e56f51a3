package importance

import (
	"encoding/binary"
	"errors"
	"fmt"

	"qeval/codecs"
)

// datReader takes fields from the front of a .dat file. Once one is not there, it gives only zeros.
type datReader struct {
	rest   []byte
	failed bool
}

func (r *datReader) bytes(n int) []byte {
	if r.failed = r.failed || n < 0 || n > len(r.rest); r.failed {
		return nil
	}
	field := r.rest[:n]
	r.rest = r.rest[n:]
	return field
}

func (r *datReader) int() int {
	if field := r.bytes(4); field != nil {
		return int(int32(binary.LittleEndian.Uint32(field)))
	}
	return 0
}

var errOtherKind = errors.New("this is not an importance matrix, in GGUF or .dat form")

// startsAsDat looks for a count and a tensor's name, as the form has no magic. It spares reading a model whole.
func startsAsDat(start []byte) bool {
	r := datReader{rest: start}
	return r.int() > 0 && len(r.bytes(r.int())) > 0
}

func fromDat(data []byte) (*Matrix, error) {
	r := datReader{rest: data}
	m := &Matrix{Entries: map[string]Entry{}}
	entries := r.int()
	for range entries {
		name, calls := string(r.bytes(r.int())), r.int()
		values := r.bytes(4 * r.int())
		if len(values) == 0 {
			break
		}
		if _, twice := m.Entries[name]; twice {
			return nil, fmt.Errorf("there are two entries for %q", name)
		}
		sums := codecs.Encoded{Codec: codecs.F32, Size: codecs.Shape{Rows: 1, Cols: len(values) / 4}, Bytes: values}
		// With no calls recorded, the values are means already.
		m.Entries[name] = Entry{codecs.ReadAll(sums), []float32{float32(max(calls, 1))}}
	}
	if len(m.Entries) < entries {
		return nil, fmt.Errorf("the file is cut short or damaged: it holds %d of its %d entries", len(m.Entries), entries)
	}
	m.Chunks = max(0, r.int())
	if dataset := r.bytes(r.int()); len(dataset) > 0 {
		m.Datasets = []string{string(dataset)}
	}
	return m, nil
}
