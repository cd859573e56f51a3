package importance

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"

	"qeval/internal/misfit"
	"qeval/internal/weights"
)

// maxDatSize is twice the size of the matrix of a model with a trillion weights.
const maxDatSize = 4 << 30

// Read reads llama.cpp's GGUF form or its older .dat form, told apart by their contents.
func Read(path string) (*Matrix, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	r := bufio.NewReader(io.LimitReader(file, maxDatSize))
	start, _ := r.Peek(r.Size()) // what cannot be read is no matrix

	var m *Matrix
	switch {
	case bytes.HasPrefix(start, []byte("GGUF")):
		var set *weights.Set
		if set, err = weights.Open(path); err != nil {
			return nil, err
		}
		defer set.Close()
		m, err = fromGGUF(set)
	case !startsAsDat(start):
		err = cmp.Or(misfit.Of(start), errOtherKind)
	case info.Size() > maxDatSize:
		err = fmt.Errorf("it is over the limit of %d GiB", maxDatSize>>30)
	default:
		data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		if _, err = data.ReadFrom(r); err == nil {
			m, err = fromDat(data.Bytes())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}
