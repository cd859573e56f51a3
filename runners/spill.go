package runners

import (
	"fmt"
	"io"
	"os"
	"sort"
	"sync/atomic"

	"qeval/codecs"
	"qeval/internal/weights"
	"qeval/kernels"
)

// A diskError ends a run, where any other error of a candidate fails only its row.
type diskError struct{ error }

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return diskError{fmt.Errorf("keeping layers in a temporary file (set TMPDIR to a folder with room, or raise --memory): %w", err)}
}

// A spill is a temporary file, made when it is first written.
type spill struct {
	file *os.File
	size int64
}

func (s *spill) Write(b []byte) (n int, err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "qeval-*.layers"); err != nil {
			return 0, spillError(err)
		}
		// Where an open file can be removed, even a killed run leaves nothing behind.
		_ = os.Remove(s.file.Name())
	}
	n, err = s.file.Write(b)
	s.size += int64(n)
	return n, spillError(err)
}

func (s *spill) read(dst []byte, offset int64) error {
	_, err := s.file.ReadAt(dst, offset)
	return spillError(err)
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = spill{}
}

// A storedTensor is an encoded tensor, in memory or in a spill.
type storedTensor struct {
	codec codecs.Codec
	// matrix is nil if the tensor is among the spilled, at offset.
	matrix codecs.Matrix
	offset int64
}

func (s *spill) put(known *storedTensor, tensor io.WriterTo) error {
	known.offset = s.size
	_, err := tensor.WriteTo(s)
	return err
}

func (s *spill) get(known *storedTensor, source weights.Tensor) (codecs.Matrix, error) {
	if known.matrix != nil {
		return known.matrix, nil
	}
	encoded := codecs.Encoded{Codec: known.codec, Size: source.Shape(), Bytes: make([]byte, known.codec.Size(source.Shape()))}
	return encoded, s.read(encoded.Bytes, known.offset)
}

// A budget is the memory that some spools share, and the first fault of their files.
type budget struct {
	room  int64
	fault atomic.Pointer[error]
}

func (b *budget) note(err error) {
	if err != nil {
		b.fault.CompareAndSwap(nil, &err)
	}
}

func (b *budget) err() error {
	if err := b.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// A spool holds tapes that end together: in memory while the budget lasts, and then in a file.
type spool struct {
	*budget
	spill
	held int64
}

func (s *spool) close() {
	s.room, s.held = s.room+s.held, 0
	s.spill.close()
}

// A tape is a matrix that grows by runs of rows. Its faults go to the budget.
type tape struct {
	*spool
	shape codecs.Shape
	runs  []tapeRun
}

type tapeRun struct {
	// first and end count values. If there are none here, they are in the file at offset.
	first, end int
	values     []float32
	offset     int64
}

func (s *spool) newTape(cols int) *tape { return &tape{spool: s, shape: codecs.Shape{Cols: cols}} }

// add takes the rows over.
func (t *tape) add(rows []float32) {
	run := tapeRun{first: t.shape.Len(), end: t.shape.Len() + len(rows), offset: t.size}
	if bytes := 4 * int64(len(rows)); bytes <= t.room {
		run.values, t.room, t.held = rows, t.room-bytes, t.held+bytes
	} else {
		_, err := t.Write(kernels.FloatBytes(rows))
		t.note(err)
	}
	t.runs, t.shape.Rows = append(t.runs, run), t.shape.Rows+len(rows)/t.shape.Cols
}

func (t *tape) Shape() codecs.Shape { return t.shape }

func (t *tape) ReadRows(dst []float32, firstRow int) {
	at := firstRow * t.shape.Cols
	for i := sort.Search(len(t.runs), func(i int) bool { return t.runs[i].end > at }); len(dst) > 0; i++ {
		run := t.runs[i]
		count := min(len(dst), run.end-at)
		if run.values != nil {
			copy(dst, run.values[at-run.first:])
		} else {
			t.note(t.read(kernels.FloatBytes(dst[:count]), run.offset+4*int64(at-run.first)))
		}
		dst, at = dst[count:], at+count
	}
}
