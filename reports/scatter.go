package reports

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"qeval/metrics"
)

// dot is a labelled point with its intervals.
type dot struct {
	label, series string
	x, y          metrics.Estimate
	front         bool
}

// scatter plots a dot for each row, in one colour for each series.
type scatter struct {
	x, y axis
	dots []dot
	// joined draws a curve through each series.
	joined bool
	// guide is a straight, dashed line over a linear x, such as a limit or the reference's value.
	guide      func(x float64) float64
	guideLabel string
	// bars says in the caption what the intervals are, if any dot has one.
	bars string
}

// crowded is the most dots whose labels fit in one column.
const crowded = 20

// figure is nil if there is nothing to plot.
func (s scatter) figure(name, caption string, o Options) *figure {
	if len(s.dots) == 0 {
		return nil
	}
	s.dots = slices.SortedStableFunc(slices.Values(s.dots), func(a, b dot) int { return cmp.Compare(a.x.Value, b.x.Value) })
	s.x = s.x.span(extent(each(s.dots, func(d dot) metrics.Estimate { return d.x })))
	values, ends := extent(each(s.dots, func(d dot) metrics.Estimate { return d.y }))
	if s.guide != nil {
		ends = append(ends, s.guide(s.x.low), s.guide(s.x.high))
	}
	s.y = s.y.span(values, ends)
	if slices.ContainsFunc(s.dots, func(d dot) bool { return d.y.Low != nil }) {
		caption += ", with " + cmp.Or(s.bars, "95% intervals")
	}
	f := &figure{name, caption + ".", oneColumn, 2.7 * vg.Inch, s.draw}
	if o.Wide || len(s.dots) > crowded {
		f.width, f.height = twoColumns, min(3.4*vg.Inch+2*vg.Length(len(s.dots)), 8*vg.Inch)
	}
	return f
}

func extent(estimates []metrics.Estimate) (values, ends []float64) {
	for _, e := range estimates {
		low, high := e.Bounds()
		values, ends = append(values, e.Value), append(ends, low, high)
	}
	return values, ends
}

var (
	frontLine = draw.LineStyle{Color: rgb(0xd4d4d4), Width: 2.2}
	guideLine = draw.LineStyle{Color: guideColor, Width: 0.7, Dashes: []vg.Length{3, 2}}
)

func (s scatter) draw(c draw.Canvas) {
	var names []string
	var legend []legendEntry
	for _, d := range s.dots {
		if !slices.Contains(names, d.series) {
			names = append(names, d.series)
		}
	}
	// Sorted, so that a series has one colour in every plot.
	slices.Sort(names)
	for i, name := range names {
		if len(names) > 1 {
			legend = append(legend, legendEntry{label: cmp.Or(name, "other"), glyph: new(glyph(i))})
		}
	}
	front := slices.DeleteFunc(slices.Clone(s.dots), func(d dot) bool { return !d.front })
	if len(front) > 1 {
		legend = append(legend, legendEntry{label: "Pareto front", line: frontLine})
	}
	if s.guide != nil {
		legend = append(legend, legendEntry{label: s.guideLabel, line: guideLine})
	}
	f := drawFrame(drawLegend(c, legend), s.x, s.y)
	place := func(d dot) vg.Point { return f.point(d.x.Value, d.y.Value) }
	room := &labelRoom{bounds: f.Rectangle}
	stroke := func(style draw.LineStyle, points ...vg.Point) {
		if len(points) > 1 {
			f.StrokeLines(style, points)
			room.addLine(points)
		}
	}

	stroke(frontLine, each(front, place)...)
	if s.guide != nil {
		stroke(guideLine, f.point(s.x.low, s.guide(s.x.low)), f.point(s.x.high, s.guide(s.x.high)))
	}
	for i, name := range names {
		line := draw.LineStyle{Color: glyph(i).Color, Width: 0.6}
		members := slices.DeleteFunc(slices.Clone(s.dots), func(d dot) bool { return d.series != name })
		if s.joined {
			stroke(line, each(members, place)...)
		}
		for _, d := range members {
			left, right := d.x.Bounds()
			bottom, top := d.y.Bounds()
			for _, bar := range [][2]vg.Point{
				{f.point(left, d.y.Value), f.point(right, d.y.Value)},
				{f.point(d.x.Value, bottom), f.point(d.x.Value, top)},
			} {
				if along := bar[1].Sub(bar[0]); length(along) > 0 {
					across := vg.Point{X: along.Y, Y: along.X}.Scale(1.5 / length(along))
					stroke(line, bar[:]...)
					f.StrokeLines(line, []vg.Point{bar[0].Sub(across), bar[0].Add(across)}, []vg.Point{bar[1].Sub(across), bar[1].Add(across)})
				}
			}
		}
	}
	for _, d := range s.dots {
		f.DrawGlyphNoClip(glyph(slices.Index(names, d.series)), place(d))
		room.addDot(place(d))
	}
	for _, d := range s.dots {
		room.label(f.Canvas, place(d), labelText(d.label))
	}
}

func length(p vg.Point) vg.Length { return vg.Length(math.Hypot(float64(p.X), float64(p.Y))) }
