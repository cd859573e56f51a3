package codecs

// A Matrix gives rows of floats on demand, so that no tensor need be in memory whole.
// It is safe for concurrent use.
type Matrix interface {
	Shape() Shape
	// ReadRows fills dst with whole rows, from firstRow on.
	ReadRows(dst []float32, firstRow int)
}

// Encoded is a Matrix stored in a codec's bytes.
type Encoded struct {
	Codec Codec
	Size  Shape
	Bytes []byte
}

// Shape implements Matrix.
func (e Encoded) Shape() Shape { return e.Size }

// ReadRows implements Matrix.
func (e Encoded) ReadRows(dst []float32, firstRow int) {
	e.Codec.Decode(dst, e.Bytes, e.Size, firstRow)
}

// Floats is a Matrix held in memory.
type Floats struct {
	Size   Shape
	Values []float32
}

// Shape implements Matrix.
func (f Floats) Shape() Shape { return f.Size }

// ReadRows implements Matrix.
func (f Floats) ReadRows(dst []float32, firstRow int) {
	copy(dst, f.Values[firstRow*f.Size.Cols:][:len(dst)])
}

// ReadAll returns every value of m.
func ReadAll(m Matrix) []float32 {
	values := make([]float32, m.Shape().Len())
	m.ReadRows(values, 0)
	return values
}

// Rows returns a view of count rows of m, from first on.
func Rows(m Matrix, first, count int) Matrix {
	return rowRange{m, first, count}
}

type rowRange struct {
	whole        Matrix
	first, count int
}

func (r rowRange) Shape() Shape { return Shape{r.count, r.whole.Shape().Cols} }

func (r rowRange) ReadRows(dst []float32, firstRow int) {
	r.whole.ReadRows(dst, r.first+firstRow)
}
