package codecs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"qeval/kernels"
)

// ErrRange is what an encoder wraps when the format cannot hold a value or a scale.
var ErrRange = errors.New("the weights are too large for the format")

// Fit returns c if its block divides cols, and otherwise the first codec along its
// fallbacks whose block does. The last resort is f16.
func Fit(c Codec, cols int) Codec {
	var tried []string
	for cols%c.Info().Block != 0 {
		name := c.Info().Fallback
		next, err := Lookup(name)
		if err != nil || slices.Contains(tried, name) {
			return F16
		}
		c, tried = next, append(tried, name)
	}
	return c
}

// Encode stores the tensor m in c, whose block must divide its rows: see Fit.
// Importance has an entry for each column, or is nil. A row-wise codec reads m a few rows
// at a time; any other needs it in memory whole. Errors name the tensor.
func Encode(ctx context.Context, c Codec, name string, m Matrix, importance []float32, threads int) (Encoded, error) {
	in := Input{Shape: m.Shape(), Name: name, Importance: importance, Threads: kernels.Threads(threads)}
	bytes, err := encode(ctx, c, m, in)
	if err != nil {
		return Encoded{}, fmt.Errorf("tensor %s in %s: %w", name, c.Info().Name, err)
	}
	return Encoded{Codec: c, Size: in.Shape, Bytes: bytes}, nil
}

func encode(ctx context.Context, c Codec, m Matrix, in Input) ([]byte, error) {
	info := c.Info()
	switch {
	case in.Cols%info.Block != 0:
		return nil, fmt.Errorf("its rows of %d are not a multiple of the block of %d", in.Cols, info.Block)
	case in.Importance != nil && len(in.Importance) != in.Cols:
		return nil, fmt.Errorf("it has %d columns, but importance for %d", in.Cols, len(in.Importance))
	case !kernels.AllFinite(in.Importance) || slices.ContainsFunc(in.Importance, func(v float32) bool { return v < 0 }):
		return nil, errors.New("its importance is negative, NaN or infinite")
	}
	dst := make([]byte, c.Size(in.Shape))
	if in.Len() == 0 {
		return dst, nil
	}

	if !info.RowWise {
		in.Values = make([]float32, in.Len())
		err := EachRun(ctx, in.Shape, in.Threads, func(_ int, run Run) error {
			return readFinite(in.Values[run.First*in.Cols:][:run.Len()], m, run.First)
		})
		if err != nil {
			return nil, err
		}
		return dst, c.Encode(dst, in)
	}

	rowBytes := len(dst) / in.Rows
	buffers := make([][]float32, in.Threads)
	return dst, EachRun(ctx, in.Shape, in.Threads, func(worker int, run Run) error {
		buffers[worker] = slices.Grow(buffers[worker], run.Len())
		part := Input{Shape: run.Shape, Name: in.Name, Values: buffers[worker][:run.Len()], Importance: in.Importance, Threads: 1}
		if err := readFinite(part.Values, m, run.First); err != nil {
			return err
		}
		return c.Encode(dst[run.First*rowBytes:][:run.Rows*rowBytes], part)
	})
}

// readFinite is ReadRows, with an error that locates the first NaN or infinity.
func readFinite(dst []float32, m Matrix, firstRow int) error {
	m.ReadRows(dst, firstRow)
	if kernels.AllFinite(dst) {
		return nil
	}
	i := slices.IndexFunc(dst, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) })
	cols := m.Shape().Cols
	return fmt.Errorf("the weight at row %d, column %d is %v", firstRow+i/cols, i%cols, dst[i])
}

// A Run is some consecutive rows of a matrix.
type Run struct {
	Shape
	First int
}

// runWeights is the size of a run: 64 KB of floats, which leaves most of a core's cache for the work.
const runWeights = 1 << 14

// EachRun cuts a matrix into runs that fit in cache, the same for any thread count, and visits them
// in parallel. Worker is as in kernels.Parallel. It returns the error of the first run that failed.
func EachRun(ctx context.Context, shape Shape, threads int, visit func(worker int, run Run) error) error {
	rows := max(1, runWeights/max(1, shape.Cols))
	failures := make([]error, divideUp(shape.Rows, rows))
	kernels.Parallel(threads, len(failures), func(worker, job int) {
		if ctx.Err() == nil {
			first := job * rows
			failures[job] = visit(worker, Run{Shape{min(rows, shape.Rows-first), shape.Cols}, first})
		}
	})
	return cmp.Or(ctx.Err(), cmp.Or(failures...))
}
