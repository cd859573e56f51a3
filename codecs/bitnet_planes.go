package codecs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"qeval/kernels"
)

const (
	planesName = "bitnet_planes"
	allPlanes  = 8
)

func init() {
	RegisterParser(planesName, func(options []string) (Codec, error) {
		if len(options) == 0 {
			return planesCodec{allPlanes}, nil
		}
		planes, err := strconv.Atoi(options[0])
		if err != nil || len(options) > 1 || planes < 1 || planes > allPlanes {
			return nil, errors.New("the only option is the number of planes, from 1 to 8")
		}
		return planesCodec{planes}, nil
	})
	registerSpellings(planesName, planesName+":2", planesName+":4")
}

// planesCodec is BITNET_PLANES: each weight, over its row's scale, in balanced ternary. A plane holds one digit
// of every weight, plus 1, at 2 bits each. The rows' f16 scales follow the last plane.
type planesCodec struct{ planes int }

func (c planesCodec) Info() Info {
	info := Info{Name: planesName, Family: "bitnet", Origin: "NeoGPU and SKaiNET", Block: 4}
	if c.planes != allPlanes {
		info.Name += fmt.Sprint(":", c.planes)
	}
	return info
}

func (c planesCodec) Size(shape Shape) int { return c.planes*shape.Len()/4 + 2*shape.Rows }

// plane returns one row's digits in a plane.
func (planesCodec) plane(data []byte, shape Shape, plane, row int) []byte {
	return data[(plane*shape.Rows+row)*(shape.Cols/4):][:shape.Cols/4]
}

// rowScales returns the stored scales, from a row's on.
func (c planesCodec) rowScales(data []byte, shape Shape, row int) []byte {
	return data[c.planes*shape.Len()/4+2*row:]
}

func (c planesCodec) Encode(dst []byte, in Input) error {
	return EachRun(context.Background(), in.Shape, in.Threads, func(_ int, run Run) error {
		var residuals []float32
		w := borrow(in.Cols, &residuals)
		defer w.release()
		codes, scale := w.codes(in.Cols), make([]float32, 1)
		for row := run.First; row < run.First+run.Rows; row++ {
			values, stored := in.Values[row*in.Cols:][:in.Cols], c.rowScales(dst, in.Shape, row)
			scale[0] = kernels.LargestMagnitude(values)
			if err := f16.Encode(stored, Input{Values: scale}); err != nil {
				return err
			}
			kernels.F16ToF32(scale, stored)
			scale[0] = reciprocal(1, scale[0])
			kernels.MultiplyGroups(residuals, values, in.Cols, scale, justZero)
			for plane := range c.planes {
				kernels.PeelTrits(codes, residuals)
				kernels.PackCodes(c.plane(dst, in.Shape, plane, row), codes, 2)
			}
		}
		return nil
	})
}

// zeroDigits is a row that stands in for the planes that are not stored.
func zeroDigits(cols int) []byte { return bytes.Repeat([]byte{0x55}, cols/4) }

// Decode sums the digits as whole numbers, which is exact, and scales once.
func (c planesCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	var planes [allPlanes][]byte
	missing := allPlanes - c.planes
	if missing > 0 {
		copy(planes[:], slices.Repeat([][]byte{zeroDigits(shape.Cols)}, missing))
	}
	top := float32(math.Pow(3, float64(c.planes-1)))
	for row := firstRow; len(dst) > 0; row, dst = row+1, dst[shape.Cols:] {
		for p := range c.planes {
			planes[missing+p] = c.plane(src, shape, p, row)
		}
		kernels.F16ToF32(dst[:1], c.rowScales(src, shape, row))
		kernels.DecodePlanes(dst[:shape.Cols], &planes, dst[0]/top)
	}
}

// Multiply takes planes 0-3 and planes 4-7 in a pass each, and adds the second at 1/81.
func (c planesCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	a.PreparePlanes(x, kernels.RoundingBlock(rounded, 32))
	return c.rowProducts(a, 1, src, shape, c.planes)
}

// rowProducts multiplies by so many of the planes, with activations that count in unit.
func (c planesCodec) rowProducts(a *kernels.Activations, unit float32, src []byte, shape Shape, planes int) RowProducts {
	// A pass takes a run of rows, or one row where digits of zero must stand in for missing planes.
	run, zeros := 512, []byte(nil)
	if planes%4 != 0 {
		run, zeros = 1, zeroDigits(shape.Cols)
	}
	pass := func(dst []float32, first, row int) {
		four := [4][]byte{zeros, zeros, zeros, zeros}
		for p := range min(4, planes-first) {
			four[p] = c.plane(src, shape, first+p, row)[:len(dst)*shape.Cols/4]
		}
		kernels.FourPlanes(dst, four, a)
	}
	return func(dst []float32, row int) {
		var scratch []float32
		defer borrow(min(run, len(dst)), &scratch).release()
		for sums := range slices.Chunk(dst, run) {
			other := scratch[:len(sums)]
			if pass(sums, 0, row); planes > 4 {
				pass(other, 4, row)
				for i, low := range other {
					sums[i] += low / 81
				}
			}
			kernels.F16ToF32(other, c.rowScales(src, shape, row))
			for i, scale := range other {
				sums[i] *= scale * (unit / 27)
			}
			row += len(sums)
		}
	}
}
