package runners

import (
	"errors"
	"testing"

	"qeval/codecs"
	"qeval/kernels"
)

// dropsLastColumn is f16 with a fused product that is slightly wrong.
type dropsLastColumn struct{ codecs.Multiplier }

func (c dropsLastColumn) Multiply(a *kernels.Activations, src []byte, shape codecs.Shape, x []float32, rounded bool) codecs.RowProducts {
	return c.Multiplier.Multiply(a, src, shape, append(x[:len(x)-1:len(x)-1], 0), rounded)
}

func TestTimingFailsOnAWrongKernel(t *testing.T) {
	shape, trials := codecs.Shape{Rows: 8, Cols: 4096}, []Trial{{MatvecInt8, kernels.Active(), true}}
	var timer KernelTimer
	timings, err := timer.Time(t.Context(), []Load{{codecs.F16, shape, 3}, {codecs.F32, shape, 1}}, trials)
	if err != nil || timings[0].BytesPerWeight != 2.5 || timings[0].Speed().Low == nil {
		t.Errorf("got %+v, %v", timings, err)
	}
	wrong := dropsLastColumn{codecs.F16.(codecs.Multiplier)}
	if _, err := timer.Time(t.Context(), []Load{{wrong, shape, 1}}, trials); !errors.Is(err, errMismatch) {
		t.Errorf("got %v, want a mismatch", err)
	}
}
