package runners

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"qeval/codecs"
	"qeval/internal/weights"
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

// spilledRows is a matrix in a row-wise codec that stays in a spill.
type spilledRows struct {
	storedTensor
	shape codecs.Shape
	spill *spill
	fault *firstFault
}

func (s spilledRows) Shape() codecs.Shape { return s.shape }

func (s spilledRows) ReadRows(dst []float32, firstRow int) {
	part := codecs.Shape{Rows: len(dst) / s.shape.Cols, Cols: s.shape.Cols}
	bytes := make([]byte, s.codec.Size(part))
	s.fault.note(s.spill.read(bytes, s.offset+int64(s.codec.Size(codecs.Shape{Rows: firstRow, Cols: part.Cols}))))
	s.codec.Decode(dst, bytes, part, 0)
}

// A firstFault keeps an error of readers that cannot return one.
type firstFault struct{ fault atomic.Pointer[error] }

func (f *firstFault) note(err error) {
	if err != nil {
		f.fault.CompareAndSwap(nil, &err)
	}
}

func (f *firstFault) err() error {
	if err := f.fault.Load(); err != nil {
		return *err
	}
	return nil
}
