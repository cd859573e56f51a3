package reports

import (
	"fmt"
	"image/color"
	"maps"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"qeval/eval"
	"qeval/internal/tensorname"
)

// errorMap has a panel for each format: layers across, and the kinds of tensor down.
type errorMap struct {
	kinds  []string
	layers []int
	panels []panel
	across int
}

type panel struct {
	title string
	// errors are relative, and typical is the one of the whole row, which is drawn neutral.
	errors  map[tensorPlace]float64
	typical float64
}

type tensorPlace struct {
	kind  string
	layer int
}

const (
	mostPanels = 8
	mostKinds  = 16
	// A panel's title and its layers' numbers take this much height, and the key as much again.
	panelMargin = 24
)

func placeOf(name string) tensorPlace {
	kind, layer := tensorname.Place(name)
	return tensorPlace{kind, layer}
}

func errorMapFigure(rows []*eval.Row, o Options) *figure {
	m := errorMap{across: 1}
	for _, row := range rows {
		if p := panelOf(row); len(p.errors) > 0 {
			m.panels = append(m.panels, p)
		}
	}
	if len(m.panels) == 0 {
		return nil
	}
	caption := "Each tensor's relative RMSE, as a multiple of its format's."
	if all := m.panels; len(all) > mostPanels {
		m.panels = nil
		for i := range mostPanels {
			m.panels = append(m.panels, all[i*(len(all)-1)/(mostPanels-1)])
		}
		caption += fmt.Sprintf(" It shows %d of the %d formats; the CSV file of tensors has all.", mostPanels, len(all))
	}
	kinds, layers := map[string]bool{}, map[int]bool{}
	for _, p := range m.panels {
		for place := range p.errors {
			kinds[place.kind], layers[place.layer] = true, true
		}
	}
	m.kinds, m.layers = slices.Sorted(maps.Keys(kinds)), slices.Sorted(maps.Keys(layers))
	if len(m.kinds) > mostKinds {
		caption += fmt.Sprintf(" It shows the first %d of %d kinds of tensor.", mostKinds, len(m.kinds))
		m.kinds = m.kinds[:mostKinds]
	}
	width := oneColumn
	if o.Wide || len(m.panels) > mostPanels/2 {
		width, m.across = twoColumns, min(len(m.panels), 2)
	}
	down := (len(m.panels) + m.across - 1) / m.across
	return &figure{"tensor-errors", caption, width, vg.Length(down)*m.panelHeight() + panelMargin + 8, m.draw}
}

func panelOf(row *eval.Row) panel {
	p := panel{errors: map[tensorPlace]float64{}}
	if row.Weights == nil || row.Weights.RelativeRMSE == nil || *row.Weights.RelativeRMSE <= 0 {
		return p
	}
	p.typical = *row.Weights.RelativeRMSE
	p.title = fmt.Sprintf("%s, relative RMSE %.3g", labelText(row.Name), p.typical)
	layered := slices.ContainsFunc(row.Tensors, func(t eval.TensorError) bool { return placeOf(t.Name).layer >= 0 })
	for _, t := range row.Tensors {
		if place := placeOf(t.Name); t.RelativeRMSE != nil && (place.layer >= 0 || !layered) {
			p.errors[place] = max(p.errors[place], *t.RelativeRMSE)
		}
	}
	return p
}

func (m errorMap) panelHeight() vg.Length { return lineHeight*vg.Length(len(m.kinds)) + panelMargin }

// shade runs from blue at half the typical error, through pale grey, to vermilion at twice.
func shade(multiple float64) color.Color {
	t := min(max(math.Log2(max(multiple, 0)), -1), 1)
	pale, full := rgb(0xeeeeee), rgb(0xd55e00)
	if t < 0 {
		full = rgb(0x0072b2)
	}
	mix := func(from, to uint8) uint8 {
		return uint8(float64(from) + math.Sqrt(math.Abs(t))*(float64(to)-float64(from)))
	}
	return color.RGBA{R: mix(pale.R, full.R), G: mix(pale.G, full.G), B: mix(pale.B, full.B), A: 0xff}
}

func fill(c draw.Canvas, ink color.Color, x, y, width vg.Length) {
	c.SetColor(ink)
	c.Fill(vg.Rectangle{Min: vg.Point{X: x, Y: y - lineHeight/2}, Max: vg.Point{X: x + width, Y: y + lineHeight/2}}.Path())
}

func (m errorMap) draw(c draw.Canvas) {
	right, centred := lettering(labelSize, color.Black), lettering(labelSize, color.Black)
	right.XAlign, centred.XAlign = draw.XRight, draw.XCenter
	names := 6 + slices.Max(each(append([]string{"layer"}, m.kinds...), func(kind string) vg.Length { return right.Width(labelText(kind)) }))
	width := c.Size().X / vg.Length(m.across)
	cell := (width - names) / vg.Length(len(m.layers))
	for i, p := range m.panels {
		left, y := c.Min.X+vg.Length(i%m.across)*width+names, c.Max.Y-vg.Length(i/m.across)*m.panelHeight()-5
		c.FillText(lettering(tickSize, color.Black), vg.Point{X: left, Y: y}, p.title)
		y -= 2
		for _, kind := range m.kinds {
			y -= lineHeight
			c.FillText(right, vg.Point{X: left - 2, Y: y}, labelText(kind))
			for j, layer := range m.layers {
				if value, ok := p.errors[tensorPlace{kind, layer}]; ok {
					fill(c, shade(value/p.typical), left+vg.Length(j)*cell, y, cell)
				}
			}
		}
		if y -= lineHeight + 1; m.layers[0] >= 0 {
			c.FillText(right, vg.Point{X: left - 2, Y: y}, "layer")
			for j := 0; j < len(m.layers); j += int(12/cell) + 1 {
				c.FillText(centred, vg.Point{X: left + (vg.Length(j)+0.5)*cell, Y: y}, strconv.Itoa(m.layers[j]))
			}
		}
	}
	const swatch = 20
	multiples := []float64{0.5, 0.7, 0.9, 1, 1.1, 1.4, 2}
	for i, multiple := range multiples {
		x := c.Center().X + (vg.Length(i)-vg.Length(len(multiples))/2)*swatch
		fill(c, shade(multiple), x, c.Min.Y+14, swatch)
		c.FillText(centred, vg.Point{X: x + swatch/2, Y: c.Min.Y + 5}, fmt.Sprintf("%gx", multiple))
	}
}
