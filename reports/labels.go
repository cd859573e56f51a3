package reports

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

var leaderLine = draw.LineStyle{Color: guideColor, Width: 0.35}

// labelRoom finds places for labels. They never cover what is taken, and avoid lines if they can.
type labelRoom struct {
	bounds vg.Rectangle
	taken  []vg.Rectangle
	dots   []vg.Point
	// ink holds points along every line.
	ink []vg.Point
}

func around(centre vg.Point, halfWidth, halfHeight vg.Length) vg.Rectangle {
	half := vg.Point{X: halfWidth, Y: halfHeight}
	return vg.Rectangle{Min: centre.Sub(half), Max: centre.Add(half)}
}

func overlap(a, b vg.Rectangle) bool {
	return a.Min.X < b.Max.X && b.Min.X < a.Max.X && a.Min.Y < b.Max.Y && b.Min.Y < a.Max.Y
}

func inside(p vg.Point, r vg.Rectangle) bool { return overlap(vg.Rectangle{Min: p, Max: p}, r) }

// nearest is the point of a box that is nearest to p.
func nearest(box vg.Rectangle, p vg.Point) vg.Point {
	return vg.Point{X: min(max(p.X, box.Min.X), box.Max.X), Y: min(max(p.Y, box.Min.Y), box.Max.Y)}
}

func (r *labelRoom) addDot(dot vg.Point) {
	r.dots, r.taken = append(r.dots, dot), append(r.taken, around(dot, 2.5, 2.5))
}

func (r *labelRoom) addLine(points []vg.Point) {
	const spacing = 3
	for i := 1; i < len(points); i++ {
		along := points[i].Sub(points[i-1])
		steps := int(length(along)/spacing) + 1
		for step := range steps + 1 {
			r.ink = append(r.ink, points[i-1].Add(along.Scale(vg.Length(step)/vg.Length(steps))))
		}
	}
}

// find tries rings of growing radius round a dot, and returns the box that costs least.
func (r *labelRoom) find(dot vg.Point, width vg.Length) (best vg.Rectangle, found bool) {
	const directions, inkCost, confusionCost = 16, 6, 30
	cost := vg.Length(math.Inf(1))
	for radius := vg.Length(4); radius < min(cost, r.bounds.Size().X); radius += 1 + radius/4 {
		for i := range directions {
			// From the upper right on, which falling curves leave free.
			sin, cos := math.Sincos(2 * math.Pi * float64(i+2) / directions)
			side := func(x float64) vg.Length { return vg.Length(min(max(2*x, -1), 1)) }
			centre := dot.Add(vg.Point{X: radius*vg.Length(cos) + side(cos)*width/2, Y: radius*vg.Length(sin) + side(sin)*lineHeight/2})
			box := around(centre, width/2+0.5, lineHeight/2)
			if !inside(box.Min, r.bounds) || !inside(box.Max, r.bounds) ||
				slices.ContainsFunc(r.taken, func(other vg.Rectangle) bool { return overlap(box, other) }) {
				continue
			}
			own := radius
			for _, p := range r.ink {
				if inside(p, box) {
					own += inkCost
				}
			}
			// A label is read as that of the dot nearest to it.
			for _, other := range r.dots {
				if other != dot && length(nearest(box, other).Sub(other)) < radius+2 {
					own += confusionCost
					break
				}
			}
			if own < cost {
				best, cost, found = box, own, true
			}
		}
	}
	r.taken = append(r.taken, best)
	return best, found
}

// label writes text near a dot, with a line to it. With no room left it writes nothing.
func (r *labelRoom) label(c draw.Canvas, dot vg.Point, text string) {
	style := lettering(labelSize, color.Black)
	box, found := r.find(dot, style.Width(text))
	if !found {
		return
	}
	c.FillText(style, vg.Point{X: box.Min.X + 0.5, Y: (box.Min.Y + box.Max.Y) / 2}, text)
	if along := nearest(box, dot).Sub(dot); length(along) > 2 {
		leader := []vg.Point{dot.Add(along.Scale(2 / length(along))), nearest(box, dot)}
		c.StrokeLines(leaderLine, leader)
		r.addLine(leader)
	}
}

// spreadOut moves ascending heights apart until labels fit between them, within low and high.
func spreadOut(heights []vg.Length, low, high vg.Length) []vg.Length {
	spread := slices.Clone(heights)
	for i := range spread {
		spread[i] = max(spread[i], low)
		low = spread[i] + lineHeight
	}
	for i := range slices.Backward(spread) {
		spread[i] = min(spread[i], high)
		high = spread[i] - lineHeight
	}
	return spread
}
