// Command hadamard is qeval with one more codec, hadamard2: a Hadamard rotation, then 2 bits a weight.
package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"os"
	"slices"

	"qeval/cmd"
	"qeval/codecs"
)

func init() { codecs.Register(hadamard{}) }

func main() { os.Exit(cmd.Main()) }

// hadamard mixes weights across rows and columns, which makes them nearly Gaussian and alike,
// so that one scale can serve the whole matrix. It stores the codes and then that scale.
type hadamard struct{}

// A tile of this size is mixed together.
const tileRows, tileCols = 16, 64

// The best four levels for a unit Gaussian (Max, 1960), and the points between them.
var (
	levels = [4]float32{-1.510, -0.4528, 0.4528, 1.510}
	bounds = []float32{-0.9816, 0, 0.9816}
)

func (hadamard) Info() codecs.Info {
	return codecs.Info{Name: "hadamard2", Family: "rotated", Origin: "qeval's example", Block: tileCols}
}

func (hadamard) Size(shape codecs.Shape) int { return shape.Len()/4 + 4 }

func (hadamard) Encode(dst []byte, in codecs.Input) error {
	var squares float64
	for _, v := range in.Values {
		squares += float64(v) * float64(v)
	}
	// A rotation keeps the norm, so the scale is known beforehand.
	scale := float32(math.Sqrt(squares / float64(in.Len())))
	if scale > 1e32 {
		return fmt.Errorf("%w: their sums could overflow", codecs.ErrRange)
	}

	codes := make([]byte, 0, in.Len())
	for row := 0; row < in.Rows; {
		_, rows := bandOf(in.Shape, row)
		band := slices.Clone(in.Values[row*in.Cols:][:rows*in.Cols])
		flipSigns(band)
		rotate(band, in.Cols)
		for _, v := range band {
			code, _ := slices.BinarySearch(bounds, v/scale)
			codes = append(codes, byte(code))
		}
		row += rows
	}
	packed, err := codecs.Pack(codes, 2)
	copy(dst, binary.LittleEndian.AppendUint32(packed, math.Float32bits(scale)))
	return err
}

func (hadamard) Decode(dst []float32, src []byte, shape codecs.Shape, row int) {
	scale := math.Float32frombits(binary.LittleEndian.Uint32(src[shape.Len()/4:]))
	for len(dst) > 0 {
		first, rows := bandOf(shape, row)
		// Size guarantees that the codes are there.
		codes, _ := codecs.Unpack(src[first*shape.Cols/4:], 2, rows*shape.Cols)
		band := make([]float32, len(codes))
		for i, code := range codes {
			band[i] = scale * levels[code]
		}
		rotate(band, shape.Cols)
		flipSigns(band)
		dst, row = dst[copy(dst, band[(row-first)*shape.Cols:]):], first+rows
	}
}

// bandOf finds the rows that are mixed with row. They number a power of two, so the last bands may be short.
func bandOf(shape codecs.Shape, row int) (first, rows int) {
	for rows = tileRows; row/rows*rows+rows > shape.Rows; {
		rows /= 2
	}
	return row / rows * rows, rows
}

// flipSigns negates a fixed, random half of the values, so that no pattern in them lines up with the transform.
func flipSigns(values []float32) {
	for i := range values {
		hash := uint64(i+1) * 0x9e3779b97f4a7c15
		hash = (hash ^ hash>>32) * 0xbf58476d1ce4e5b9
		values[i] *= float32(1 - 2*(bits.OnesCount64(hash)&1))
	}
}

// rotate applies the orthonormal Hadamard transform, which is its own inverse, to each tile of a band.
func rotate(band []float32, cols int) {
	butterflies := func(gap int) {
		for pair := range slices.Chunk(band, 2*gap) {
			for i, a := range pair[:gap] {
				b := pair[gap+i]
				pair[i], pair[gap+i] = (a+b)*(math.Sqrt2/2), (a-b)*(math.Sqrt2/2)
			}
		}
	}
	for gap := 1; gap < tileCols; gap *= 2 {
		butterflies(gap)
	}
	for gap := cols; gap < len(band); gap *= 2 {
		butterflies(gap)
	}
}
