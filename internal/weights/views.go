package weights

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"

	"qeval/codecs"
)

// rearranged is a Matrix whose bytes must be gathered before a row-wise codec can decode them.
type rearranged struct {
	codec codecs.Codec
	shape codecs.Shape
	// gather fills dst with the bytes of whole rows.
	gather func(dst []byte, firstRow int)
}

var gatherBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (r rearranged) Shape() codecs.Shape { return r.shape }

func (r rearranged) ReadRows(dst []float32, firstRow int) {
	buffer := gatherBuffers.Get().(*[]byte)
	defer gatherBuffers.Put(buffer)
	cols := r.shape.Cols
	for batch := range slices.Chunk(dst, cols*rowsPerBatch(4*cols)) {
		shape := codecs.Shape{Rows: len(batch) / cols, Cols: cols}
		size := r.codec.Size(shape)
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		r.gather(*buffer, firstRow)
		r.codec.Decode(batch, *buffer, shape, 0)
		firstRow += shape.Rows
	}
}

// rowsPerBatch keeps a batch within the second-level cache.
func rowsPerBatch(rowSize int) int { return max(1, (256<<10)/rowSize) }

func (t Tensor) rowSize() int {
	return t.Codec().Size(codecs.Shape{Rows: 1, Cols: t.Shape().Cols})
}

// storedRows fills dst with the bytes of whole rows of a tensor in a row-wise codec.
func (t Tensor) storedRows(dst []byte, firstRow int) {
	switch m := t.Matrix.(type) {
	case codecs.Encoded:
		copy(dst, m.Bytes[firstRow*t.rowSize():])
	case rearranged:
		m.gather(dst, firstRow)
	default:
		values := make([]float32, len(dst)/4)
		m.ReadRows(values, firstRow)
		for i, value := range values {
			binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(value))
		}
	}
}

// view returns a tensor of t's name and codec, whose bytes come from gather.
func (t Tensor) view(dims []int, gather func(dst []byte, firstRow int)) Tensor {
	return Tensor{t.Name, dims, rearranged{t.Codec(), shapeOf(dims), gather}}
}

// SelectRows returns a view with new dims, whose row i is row source(i) of t.
func (t Tensor) SelectRows(dims []int, source func(row int) int) Tensor {
	rowSize := t.rowSize()
	return t.view(dims, func(dst []byte, row int) {
		for stored := range slices.Chunk(dst, rowSize) {
			t.storedRows(stored, source(row))
			row++
		}
	})
}

// Stack returns a view of tensors of one shape along a new outermost dimension.
func Stack(parts []Tensor) (Tensor, error) {
	first := parts[0]
	for _, part := range parts {
		if got, want := part.Codec().Info().Name, first.Codec().Info().Name; got != want {
			return Tensor{}, fmt.Errorf("tensor %s is %s, but %s is %s", part.Name, got, first.Name, want)
		}
	}
	rows, rowSize := first.Shape().Rows, first.rowSize()
	return first.view(append([]int{len(parts)}, first.Dims...), func(dst []byte, row int) {
		for len(dst) > 0 {
			size := min(len(dst), (rows-row%rows)*rowSize)
			parts[row/rows].storedRows(dst[:size], row%rows)
			dst, row = dst[size:], row+size/rowSize
		}
	}), nil
}

// Transpose returns a view of a matrix of plain elements with its axes swapped.
func (t Tensor) Transpose() Tensor {
	shape, stored := t.Shape(), t.Bytes()
	transpose := map[int]func(dst, src []byte, shape codecs.Shape, firstCol int){
		1: copyColumns[[1]byte], 2: copyColumns[[2]byte], 4: copyColumns[[4]byte], 8: copyColumns[[8]byte],
	}[len(stored)/shape.Len()]
	return t.view([]int{shape.Cols, shape.Rows}, func(dst []byte, firstRow int) {
		transpose(dst, stored, shape, firstRow)
	})
}

// copyColumns fills the rows of dst with columns of src. It takes eight rows of src at a time,
// so that both sides use each cache line while they have it.
func copyColumns[Element any](dst, src []byte, shape codecs.Shape, firstCol int) {
	to, from := elementsOf[Element](dst), elementsOf[Element](src)[firstCol:]
	rows, stride := shape.Rows, shape.Cols
	count := len(to) / rows
	line := func(row int) []Element { return from[row*stride:][:count] }
	row := 0
	for ; row+8 <= rows; row += 8 {
		a, b, c, d := line(row), line(row+1), line(row+2), line(row+3)
		e, f, g, h := line(row+4), line(row+5), line(row+6), line(row+7)
		for col := range count {
			out := (*[8]Element)(to[col*rows+row:])
			out[0], out[1], out[2], out[3] = a[col], b[col], c[col], d[col]
			out[4], out[5], out[6], out[7] = e[col], f[col], g[col], h[col]
		}
	}
	for ; row < rows; row++ {
		for col, element := range line(row) {
			to[col*rows+row] = element
		}
	}
}

// elementsOf regroups bytes as byte arrays, which need no alignment.
func elementsOf[Element any](data []byte) []Element {
	var element Element
	return unsafe.Slice((*Element)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// swapBytes returns a view of a tensor of plain elements in the other byte order.
func (t Tensor) swapBytes() Tensor {
	size := t.Size() / t.Shape().Len()
	return t.view(t.Dims, func(dst []byte, firstRow int) {
		t.storedRows(dst, firstRow)
		for element := range slices.Chunk(dst, size) {
			slices.Reverse(element)
		}
	})
}

// Widen returns a view that counts as f32, with offset added to every value.
func (t Tensor) Widen(offset float32) Tensor {
	if offset != 0 || t.Codec().Info().Name != "f32" {
		t.Matrix = widened{t.Matrix, offset}
	}
	return t
}

type widened struct {
	codecs.Matrix
	offset float32
}

func (w widened) ReadRows(dst []float32, firstRow int) {
	w.Matrix.ReadRows(dst, firstRow)
	if w.offset != 0 {
		for i := range dst {
			dst[i] += w.offset
		}
	}
}
