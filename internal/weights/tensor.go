package weights

import (
	"bytes"
	"io"

	"qeval/codecs"
)

// A Tensor is a named array, seen as a matrix whose rows run along its last dimension.
// The Matrix is a codecs.Encoded whenever the stored bytes are used as they lie.
type Tensor struct {
	Name string
	// Dims are outermost first, and empty for a scalar.
	Dims []int
	codecs.Matrix
}

// Codec says how the tensor is stored. Element types that no codec writes go by
// names such as "u8", "i32", "f64" and "bool". Computed values count as f32.
func (t Tensor) Codec() codecs.Codec {
	switch m := t.Matrix.(type) {
	case codecs.Encoded:
		return m.Codec
	case rearranged:
		return m.codec
	}
	return elementTypes["F32"]
}

// Size is the number of stored bytes.
func (t Tensor) Size() int { return t.Codec().Size(t.Shape()) }

// Bytes returns the stored bytes, little-endian and in the order of Dims. They may be the
// file's own, so they must not be changed.
func (t Tensor) Bytes() []byte {
	if m, ok := t.Matrix.(codecs.Encoded); ok {
		return m.Bytes
	}
	buffer := bytes.NewBuffer(make([]byte, 0, t.Size()))
	_, _ = t.WriteTo(buffer) // a Buffer does not fail
	return buffer.Bytes()
}

// WriteTo writes what Bytes returns, without holding it all.
func (t Tensor) WriteTo(w io.Writer) (int64, error) {
	if m, ok := t.Matrix.(codecs.Encoded); ok {
		n, err := w.Write(m.Bytes)
		return int64(n), err
	}
	rows, rowSize := t.Shape().Rows, t.rowSize()
	step := rowsPerBatch(rowSize)
	buffer := make([]byte, min(step, rows)*rowSize)
	var written int64
	for first := 0; first < rows; first += step {
		batch := buffer[:min(step, rows-first)*rowSize]
		t.storedRows(batch, first)
		n, err := w.Write(batch)
		if written += int64(n); err != nil {
			return written, err
		}
	}
	return written, nil
}

// shapeOf folds all dimensions but the last into rows.
func shapeOf(dims []int) codecs.Shape {
	shape := codecs.Shape{Rows: 1, Cols: 1}
	for _, dim := range dims {
		shape = codecs.Shape{Rows: shape.Len(), Cols: dim}
	}
	return shape
}
