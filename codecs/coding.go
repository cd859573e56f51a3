package codecs

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"qeval/kernels"
)

// This file holds the steps that the formats outside GGML share.

// A workspace lends buffers whose contents are undefined.
type workspace struct {
	floats []float32
	bytes  []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// borrow points each of buffers at n floats. Release the workspace when done with them.
func borrow(n int, buffers ...*[]float32) *workspace {
	w := workspaces.Get().(*workspace)
	w.floats = slices.Grow(w.floats, n*len(buffers))
	for i, buffer := range buffers {
		*buffer = w.floats[i*n : (i+1)*n]
	}
	return w
}

func (w *workspace) codes(n int) []byte {
	w.bytes = slices.Grow(w.bytes, n)
	return w.bytes[:n]
}

func (w *workspace) release() { workspaces.Put(w) }

// divisor makes a scale of zero send every weight to zero.
func divisor(scale float32) float32 {
	if scale == 0 {
		return float32(math.Inf(1))
	}
	return scale
}

// codeRows scales, rounds and packs each row of m, and stores the rows stride bytes apart.
func codeRows(dst []byte, stride int, m Floats, bits, threads int, scale func(scaled, values []float32, row int), round func(codes []byte, scaled []float32)) {
	cols := m.Size.Cols
	inRuns(m.Size, threads, func(run Run) {
		var scaled []float32
		w := borrow(cols, &scaled)
		defer w.release()
		codes := w.codes(cols)
		for row := run.First; row < run.First+run.Rows; row++ {
			scale(scaled, m.Values[row*cols:][:cols], row)
			round(codes, scaled)
			kernels.PackCodes(dst[row*stride:], codes, bits)
		}
	})
}

// inRuns is EachRun for work that cannot fail.
func inRuns(shape Shape, threads int, visit func(Run)) {
	if shape.Rows == 1 {
		visit(Run{Shape: shape})
		return
	}
	_ = EachRun(context.Background(), shape, threads, func(_ int, run Run) error {
		visit(run)
		return nil
	})
}

// unscaled fills dst with the codes themselves.
func unscaled(dst []float32, codes kernels.Packed) {
	codes.Affine(dst, len(dst), justOne, justZero)
}

// The scale and the offset of a single group.
var justOne, justZero = []float32{1}, []float32{0}

func divideUp(n, by int) int { return (n + by - 1) / by }

// groupRanges returns the least and greatest value of each group.
func groupRanges(values []float32, group int) (lows, highs []float32) {
	groups, infinity := divideUp(len(values), group), float32(math.Inf(1))
	lows, highs = slices.Repeat([]float32{infinity}, groups), slices.Repeat([]float32{-infinity}, groups)
	kernels.WidenRanges(lows, highs, values, group)
	return lows, highs
}

func peak(low, high float32) float32 { return max(-low, high) }

func putFloat32(dst []byte, v float32) { binary.LittleEndian.PutUint32(dst, math.Float32bits(v)) }

func float32At(src []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(src)) }

// meanMagnitude is the mean of |x|, or infinite if x is too large to sum.
func meanMagnitude(x []float32) float32 {
	const group = 256
	sums := make([]float32, divideUp(len(x), group))
	kernels.GroupMagnitudes(sums, x, group)
	var total float64
	for _, sum := range sums {
		total += float64(sum)
	}
	return float32(total / float64(len(x)))
}
