package reports

import (
	"cmp"
	"encoding/json"
	"fmt"
	"image/color"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"qeval/eval"
	"qeval/internal/atomicfile"
	"qeval/metrics"
)

// costliestShown is how many tensors the table has, unless all are asked for.
const costliestShown = 10

// Sensitivity prints the divergence by kind, by layer and by tensor: every tensor if all is set.
func Sensitivity(w io.Writer, s *eval.Sensitivities, all bool) error {
	tensors := partsTable("tensor", s.Tensors)
	if !all && len(s.Tensors) > costliestShown {
		costliest := slices.SortedStableFunc(slices.Values(s.Tensors), func(a, b eval.Part) int { return cmp.Compare(b.Share, a.Share) })
		tensors = partsTable("tensor", costliest[:costliestShown])
		tensors.title = fmt.Sprintf("The %d costliest of %d tensors (--details lists all)", costliestShown, len(s.Tensors))
	}
	tensors.notes = []string{
		fmt.Sprintf("Predicted total, the sum over tensors: %s", text(eval.UnitPlain, s.Predicted)),
		fmt.Sprintf("Measured total, all tensors at once:   %s", text(eval.UnitPlain, s.Measured)),
		"Density is the divergence for each weight, as a multiple of the whole model's.",
	}
	if s.Tied {
		tensors.notes = append(tensors.notes, "token_embd and output are one tensor, measured at each end of the model apart.")
	}
	about := &eval.Results{Reference: s.Reference, Text: s.Text, Calibration: s.Calibration, Activations: s.Activations}
	tensors.notes = append(tensors.notes, notes(about, nil)...)

	blocks := []string{wrap(append(summary(about), "Format: "+s.Format)...), partsTable("kind", s.Kinds).terminal()}
	if len(s.Layers) > 0 {
		blocks = append(blocks, partsTable("layer", s.Layers).terminal())
	}
	_, err := io.WriteString(w, strings.Join(append(blocks, tensors.terminal()), "\n"))
	return err
}

func partsTable(title string, parts []eval.Part) *table {
	return &table{columns: filled(
		textColumn(title, parts, func(p eval.Part) string { return p.Name }),
		textColumn("codec", parts, func(p eval.Part) string { return p.Codec }),
		numberColumn("KL divergence", plainScale, 0, each(parts, func(p eval.Part) *metrics.Estimate { return &p.KLD })),
		numberColumn("share", percentScale, 0, exact(parts, func(p eval.Part) float64 { return p.Share })),
		numberColumn("density", scale{convert: times(1), decimals: 2}, 0, exact(parts, func(p eval.Part) float64 { return p.Density })),
	)}
}

// WriteSensitivity puts the JSON and the map in the folder dir.
func WriteSensitivity(dir string, s *eval.Sensitivities) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f := sensitivityFigure(s)
	asJSON := func(w io.Writer) error { return json.NewEncoder(w).Encode(s) }
	for extension, render := range map[string]func(io.Writer) error{".json": asJSON, ".png": f.png, ".pdf": f.pdf, ".svg": f.svg} {
		if err := atomicfile.Write(filepath.Join(dir, f.name+extension), render); err != nil {
			return err
		}
	}
	return nil
}

// sensitivityFigure has layers across and kinds down. A tensor outside the layers fills its row.
func sensitivityFigure(s *eval.Sensitivities) *figure {
	const header, footer = 22, 46
	// Densities span far more than errors do: full colour is at this multiple.
	const fullColour = 16
	ink := func(density float64) color.Color { return shade(math.Pow(density, 1/math.Log2(fullColour))) }
	width, depth := oneColumn, 1
	for _, tensor := range s.Tensors {
		depth = max(depth, placeOf(tensor.Name).layer+1)
	}
	if depth > 40 {
		width = twoColumns
	}
	paint := func(c draw.Canvas) {
		right, centred := lettering(labelSize, color.Black), lettering(labelSize, color.Black)
		right.XAlign, centred.XAlign = draw.XRight, draw.XCenter
		c.FillText(lettering(tickSize, color.Black), vg.Point{X: c.Min.X, Y: c.Max.Y - 4}, "KL divergence by tensor: "+labelText(s.Reference.Name))
		left := c.Min.X + 4 + slices.Max(each(s.Kinds, func(kind eval.Part) vg.Length { return right.Width(labelText(kind.Name)) }))
		cell, y := (c.Max.X-20-left)/vg.Length(depth), c.Max.Y-header+lineHeight
		c.FillText(right, vg.Point{X: c.Max.X, Y: y}, "share")
		for _, kind := range s.Kinds {
			y -= lineHeight
			c.FillText(right, vg.Point{X: left - 2, Y: y}, labelText(kind.Name))
			c.FillText(right, vg.Point{X: c.Max.X, Y: y}, fmt.Sprintf("%.1f%%", 100*kind.Share))
			for _, tensor := range s.Tensors {
				switch place := placeOf(tensor.Name); {
				case place.kind != kind.Name:
				case place.layer < 0:
					fill(c, ink(tensor.Density), left, y, cell*vg.Length(depth))
				default:
					fill(c, ink(tensor.Density), left+cell*vg.Length(place.layer), y, cell)
				}
			}
		}
		y -= lineHeight + 1
		c.FillText(right, vg.Point{X: left - 2, Y: y}, "layer")
		for layer := 0; layer < depth; layer += int(12/cell) + 1 {
			c.FillText(centred, vg.Point{X: left + (vg.Length(layer)+0.5)*cell, Y: y}, strconv.Itoa(layer))
		}
		const swatch = 20
		c.FillText(centred, vg.Point{X: c.Center().X, Y: c.Min.Y + 22}, "divergence for each weight, as a multiple of the whole model's")
		labels := []string{"1/16", "1/8", "1/4", "1/2", "1", "2", "4", "8", "16"}
		for i, label := range labels {
			x := c.Center().X + (vg.Length(i)-vg.Length(len(labels))/2)*swatch
			fill(c, ink(math.Exp2(float64(i))/fullColour), x, c.Min.Y+13, swatch)
			c.FillText(centred, vg.Point{X: x + swatch/2, Y: c.Min.Y + 4}, label)
		}
	}
	return &figure{name: "sensitivity", width: width, height: header + lineHeight*vg.Length(len(s.Kinds)) + footer, draw: paint}
}
