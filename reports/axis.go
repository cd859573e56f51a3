package reports

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// axis maps values to coordinates. gonum's logarithmic scale panics on zero, and its ticks can
// vanish, so plots are linear in these coordinates, and zero gets a level of its own.
type axis struct {
	title string
	log   bool
	// ticks, if set, are used as they are.
	ticks []plot.Tick

	// These are coordinates. floor is the least that a value above zero can have.
	low, high, floor, zero float64
}

// span fits the axis to values. Of the ends of intervals, it leaves out those that reach zero.
func (a axis) span(values, ends []float64) axis {
	var coordinates []float64
	for _, value := range slices.Concat(values, ends) {
		if !a.log {
			coordinates = append(coordinates, min(max(value, -1e300), 1e300))
		} else if value > 0 {
			coordinates = append(coordinates, min(max(math.Log10(value), -300), 300))
		}
	}
	if len(coordinates) == 0 {
		a.low, a.high, a.floor, a.zero = -1, 1, 1, 0
		return a
	}
	a.low, a.high = slices.Min(coordinates), slices.Max(coordinates)
	margin := 0.06 * (a.high - a.low)
	if margin <= 1e-9*max(math.Abs(a.high), 1) {
		if margin = max(0.1*math.Abs(a.high), 0.5); a.log {
			margin = 0.3
		}
	}
	a.low, a.high = a.low-margin, a.high+margin
	a.floor, a.zero = a.low, math.NaN()
	if a.log && slices.Min(values) <= 0 {
		a.zero = a.floor - 1.5*margin
		a.low = a.zero - margin
	}
	return a
}

func (a axis) at(value float64) float64 {
	switch {
	case !a.log:
		return min(max(value, a.low), a.high)
	case value > 0:
		return min(max(math.Log10(value), a.floor), a.high)
	case math.IsNaN(a.zero):
		return a.low
	}
	return a.zero
}

// Ticks implements plot.Ticker.
func (a axis) Ticks(_, _ float64) []plot.Tick {
	const fewest, most = 3, 9
	if a.ticks != nil {
		return a.ticks
	}
	if !a.log {
		return evenTicks(a.low, a.high)
	}
	var ticks []plot.Tick
	stride := math.Ceil((a.high - a.floor) / most)
	for _, mantissas := range [][]float64{{1}, {1, 3}, {1, 2, 5}, {1, 1.5, 2, 3, 5, 7}} {
		if len(ticks) > fewest || stride == 0 {
			break
		}
		ticks = nil
		for power := math.Floor(a.floor/stride) * stride; power <= a.high; power += stride {
			for _, mantissa := range mantissas {
				if at := power + math.Log10(mantissa); a.floor <= at && at <= a.high {
					ticks = append(ticks, plot.Tick{Value: at, Label: tickLabel(math.Pow(10, at))})
				}
			}
		}
	}
	if len(ticks) < fewest && stride > 0 {
		ticks = evenTicks(math.Pow(10, a.floor), math.Pow(10, a.high))
		for i := range ticks {
			ticks[i].Value = math.Log10(ticks[i].Value)
		}
	}
	if !math.IsNaN(a.zero) {
		ticks = append(ticks, plot.Tick{Value: a.zero, Label: "0"})
	}
	return ticks
}

// evenTicks are three to eight multiples of 1, 2 or 5 times a power of ten.
func evenTicks(low, high float64) []plot.Tick {
	const most = 8
	step := math.Pow10(magnitude((high - low) / most))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > most {
			step *= factor
		}
	}
	var ticks []plot.Tick
	for i := range most + 1 {
		if value := (math.Ceil(low/step) + float64(i)) * step; value <= high {
			ticks = append(ticks, plot.Tick{Value: value, Label: tickLabel(value)})
		}
	}
	return ticks
}

func tickLabel(value float64) string {
	if power := magnitude(value * (1 + 1e-9)); power < -3 || power > 4 {
		return fmt.Sprintf("%.6ge%d", value/math.Pow10(power), power)
	}
	return strconv.FormatFloat(value, 'g', 9, 64)
}

// frame is the area inside a plot's axes.
type frame struct {
	draw.Canvas
	x, y axis
}

func drawFrame(c draw.Canvas, x, y axis) frame {
	p := plot.New()
	for target, a := range map[*plot.Axis]axis{&p.X: x, &p.Y: y} {
		target.Min, target.Max, target.Tick.Marker = a.low, a.high, a
		target.Label.Text, target.Label.TextStyle.Font, target.Label.Padding = a.title, lettering(titleSize, color.Black).Font, 2
		target.Tick.Label.Font = lettering(tickSize, color.Black).Font
		target.Padding, target.Tick.Length = 0, 3
	}
	p.BackgroundColor = nil
	grid := draw.LineStyle{Color: gridColor, Width: 0.4}
	p.Add(&plotter.Grid{Horizontal: grid, Vertical: grid})
	p.Draw(c)
	f := frame{p.DataCanvas(c), x, y}
	if y.zero < y.floor && y.floor < y.high {
		// Two slashes break the axis between zero and the logarithmic part.
		at := f.Y(y.share((y.zero + y.floor) / 2))
		for _, offset := range []vg.Length{-1, 1} {
			f.StrokeLine2(p.Y.LineStyle, f.Min.X-3, at+offset-1, f.Min.X+3, at+offset+1)
		}
	}
	return f
}

// share is how far along the axis a coordinate lies.
func (a axis) share(coordinate float64) float64 { return (coordinate - a.low) / (a.high - a.low) }

func (f frame) point(x, y float64) vg.Point {
	return vg.Point{X: f.X(f.x.share(f.x.at(x))), Y: f.Y(f.y.share(f.y.at(y)))}
}
