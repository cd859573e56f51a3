// Package codecs turns matrices of floats into the true bytes of a storage format, and back.
package codecs

// Shape is the size of a row-major matrix. A row holds the weights of one output.
type Shape struct{ Rows, Cols int }

// Len is the number of weights.
func (s Shape) Len() int { return s.Rows * s.Cols }

// Info describes a codec.
type Info struct {
	// Name is the lower-case spelling that Lookup takes, parameters included.
	Name string
	// Family groups related codecs; its name selects them all.
	Family string
	// Origin says who defined the format.
	Origin string
	// Block is the number that must divide a row's length.
	Block int
	// RowWise promises that a matrix's bytes are its rows' bytes in order,
	// so that any range of rows can be encoded alone.
	RowWise bool
	// UsesImportance says that Input.Importance changes the bytes.
	UsesImportance bool
	// Fallback names the codec for rows that Block does not divide. Empty means f16.
	Fallback string
}

// Input is a matrix to encode. Its values are finite, and a codec must not change them.
type Input struct {
	Shape
	// Name is the tensor's name, for codecs with settings by tensor.
	Name   string
	Values []float32
	// Importance is the mean square of each column's input, or nil. Entries may be zero.
	Importance []float32
	// Threads is how many goroutines a codec that is not row-wise may use.
	Threads int
}

// A Codec is one storage format. Its methods are safe for concurrent use, and the bytes
// depend on the input alone: not on threads, earlier calls or the instruction set.
type Codec interface {
	Info() Info
	// Size is the number of bytes that a matrix takes, all overhead counted.
	Size(Shape) int
	// Encode sets all Size bytes of dst. It fails if the format cannot hold the values.
	Encode(dst []byte, in Input) error
	// Decode fills dst with whole rows, from firstRow on, of the matrix stored in src.
	// Any src of the right size decodes without a panic.
	Decode(dst []float32, src []byte, shape Shape, firstRow int)
}

// A Rounder is a row-wise Codec that can choose codes again under the scales that Encode
// chose, which is what error feedback needs.
type Rounder interface {
	Codec
	// Step is how many neighbouring weights share a code or a sign pattern.
	Step() int
	// Round stores the Step values nearest to values at column of an encoded row,
	// and replaces values with what they now decode to. Importance is theirs, or nil.
	Round(row []byte, column int, values, importance []float32)
}
