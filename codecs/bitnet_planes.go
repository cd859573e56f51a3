package codecs

import (
	"context"
	"errors"
	"fmt"
	"math"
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

// Decode sums the digits as whole numbers, which is exact, and scales once.
func (c planesCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	var digits []float32
	w := borrow(shape.Cols+1, &digits)
	defer w.release()
	digits, scale := digits[:shape.Cols], digits[shape.Cols:]
	top := float32(math.Pow(3, float64(c.planes-1)))
	for row := firstRow; len(dst) > 0; row, dst = row+1, dst[shape.Cols:] {
		out, worth := dst[:shape.Cols], top
		clear(out)
		for plane := range c.planes {
			kernels.Packed{Bytes: c.plane(src, shape, plane, row), Bits: 2}.Affine(digits, 0, shape.Cols, justOne, justOne)
			kernels.AddScaled(out, digits, worth)
			worth /= 3
		}
		kernels.F16ToF32(scale, c.rowScales(src, shape, row))
		scale[0] /= top
		kernels.MultiplyGroups(out, out, shape.Cols, scale, justZero)
	}
}
