package runners

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/kernels"
)

// errMismatch is what a kernel that gives a wrong result fails with.
var errMismatch = errors.New("wrong result")

const (
	// checkedRows is about how many rows of a matrix are checked.
	checkedRows = 32
	// productTolerance is float32's rounding, as a share of a row's largest weight times Σ|x|.
	productTolerance = 2e-6
)

func mismatch(c codecs.Codec, trial Trial, format string, details ...any) error {
	return fmt.Errorf("%w from %s's %s on the %s path: %s", errMismatch, c.Info().Name, trial.Operation, trial.Path, fmt.Sprintf(format, details...))
}

// checkKernel compares a trial's results with decoding in plain Go and multiplying in float64.
func checkKernel(m codecs.Encoded, x []float32, trial Trial) error {
	var product codecs.Product
	products, seen := make([]float32, m.Size.Rows), slices.Clone(x)
	if trial.Operation != Dequantize {
		kernels.Use(trial.Path)
		product.Prepare(m, x, trial.Operation == MatvecInt8)
		product.Into(products, 0)
	}
	kernels.Use(kernels.Plain)
	if trial.Operation == MatvecInt8 {
		kernels.RoundInt8(seen, codecs.Int8Block(m.Codec))
	}
	want, got := make([]float32, len(x)), make([]float32, len(x))
	for row := m.Size.Rows - 1; row >= 0; row -= m.Size.Rows/checkedRows | 1 {
		kernels.Use(kernels.Plain)
		m.ReadRows(want, row)
		if trial.Operation == Dequantize {
			kernels.Use(trial.Path)
			if m.ReadRows(got, row); !slices.Equal(got, want) {
				return mismatch(m.Codec, trial, "row %d is not what plain Go decodes", row)
			}
			continue
		}
		var sum, size float64
		for i, w := range want {
			sum += float64(w) * float64(seen[i])
			size += math.Abs(float64(seen[i]))
		}
		if !(math.Abs(float64(products[row])-sum) <= productTolerance*size*float64(kernels.LargestMagnitude(want))) {
			return mismatch(m.Codec, trial, "row %d gives %g, and decoding then multiplying gives %g", row, products[row], sum)
		}
	}
	return nil
}

// checkEncoder demands the same bytes of a path as of the fastest one.
func checkEncoder(c codecs.Codec, dst []byte, in codecs.Input, path kernels.Path) error {
	want := make([]byte, len(dst))
	kernels.Use(kernels.Fastest())
	if err := c.Encode(want, in); err != nil {
		return err
	}
	kernels.Use(path)
	if err := c.Encode(dst, in); err != nil || bytes.Equal(dst, want) {
		return err
	}
	return mismatch(c, Trial{Operation: Encode, Path: path}, "the bytes differ from the fastest path's")
}
