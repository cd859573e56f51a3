package reports

import (
	"cmp"
	"image/color"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"qeval/metrics"
)

// curve is one row's line.
type curve struct {
	label string
	x     []float64
	y     []metrics.Estimate
}

// curves plots a line for each row, named at its right end, over a band for its intervals.
type curves struct {
	x, y  axis
	lines []curve
}

// mostBands is the most curves whose bands do not hide one another.
const mostBands = 12

// figure is nil if there is nothing to plot.
func (p curves) figure(name, caption string, o Options) *figure {
	p.lines = slices.DeleteFunc(p.lines, func(line curve) bool { return len(line.x) == 0 })
	if len(p.lines) == 0 {
		return nil
	}
	var xs []float64
	var ys []metrics.Estimate
	for _, line := range p.lines {
		xs, ys = append(xs, line.x...), append(ys, line.y...)
	}
	values, ends := extent(ys)
	if len(p.lines) > mostBands {
		ends = nil
	}
	p.x, p.y = p.x.span(xs, nil), p.y.span(values, ends)
	f := &figure{name, caption, oneColumn, max(2.5*vg.Inch, lineHeight*vg.Length(len(p.lines))+45), p.draw}
	if o.Wide || len(p.lines) > crowded {
		f.width, f.height = twoColumns, max(f.height, 3.2*vg.Inch)
	}
	return f
}

func (p curves) draw(c draw.Canvas) {
	const leader = 8
	style := lettering(labelSize, color.Black)
	labels := slices.Max(each(p.lines, func(line curve) vg.Length { return style.Width(labelText(line.label)) }))
	f := drawFrame(draw.Crop(c, 0, -labels-leader, 0, 0), p.x, p.y)
	type end struct {
		vg.Point
		line int
	}
	var ends []end
	paths := make([][]vg.Point, len(p.lines))
	for i, line := range p.lines {
		var upper, lower []vg.Point
		for j, x := range line.x {
			paths[i] = append(paths[i], f.point(x, line.y[j].Value))
			if low, high := line.y[j].Bounds(); low < high {
				lower, upper = append(lower, f.point(x, low)), append(upper, f.point(x, high))
			}
		}
		if len(p.lines) <= mostBands && len(upper) > 1 {
			slices.Reverse(upper)
			r, g, b, _ := glyph(i).RGBA()
			f.FillPolygon(color.NRGBA{R: uint8(r >> 8), G: uint8(g >> 8), B: uint8(b >> 8), A: 40}, append(lower, upper...))
		}
		ends = append(ends, end{paths[i][len(paths[i])-1], i})
	}
	for i, path := range paths {
		mark := glyph(i)
		mark.Radius = 1.2
		f.StrokeLines(draw.LineStyle{Color: mark.Color, Width: 0.7}, path)
		for _, point := range path {
			if len(p.lines) <= mostBands || len(path) == 1 {
				f.DrawGlyphNoClip(mark, point)
			}
		}
	}
	slices.SortStableFunc(ends, func(a, b end) int { return cmp.Compare(a.Y, b.Y) })
	for i, y := range spreadOut(each(ends, func(e end) vg.Length { return e.Y }), f.Min.Y, f.Max.Y-2) {
		at, line := vg.Point{X: f.Max.X + leader, Y: y}, ends[i].line
		c.StrokeLine2(draw.LineStyle{Color: glyph(line).Color, Width: leaderLine.Width}, ends[i].X+2, ends[i].Y, at.X-1, at.Y)
		c.FillText(style, at, labelText(p.lines[line].label))
	}
}
