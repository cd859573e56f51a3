package reports

import (
	"image/color"
	"io"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	plottext "gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The widths of one and of both columns of a paper.
const (
	oneColumn  = 3.3 * vg.Inch
	twoColumns = 6.8 * vg.Inch
)

// figure is a plot that can be drawn any number of times, at once.
type figure struct {
	name, caption string
	width, height vg.Length
	draw          func(draw.Canvas)
}

func (f *figure) render(canvas vg.CanvasWriterTo, w io.Writer) error {
	c := draw.New(canvas)
	c.SetColor(color.White)
	c.Fill(c.Path())
	f.draw(draw.Crop(c, 2, -4, 2, -3))
	_, err := canvas.WriteTo(w)
	return err
}

// svg names fonts of the same widths for readers who lack the one that placed the labels.
func (f *figure) svg(w io.Writer) error {
	const family = `style="font-family:Liberation Sans`
	var svg strings.Builder
	if err := f.render(vgsvg.New(f.width, f.height), &svg); err != nil {
		return err
	}
	_, err := strings.NewReplacer(family, family+",Arial,Helvetica,sans-serif").WriteString(w, svg.String())
	return err
}

func (f *figure) pdf(w io.Writer) error { return f.render(vgpdf.New(f.width, f.height), w) }

func (f *figure) png(w io.Writer) error {
	const dpi = 200
	return f.render(vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(f.width, f.height), vgimg.UseDPI(dpi))}, w)
}

// palette is Okabe and Ito's, for colour-blind readers, without its faint yellow.
var palette = []color.Color{
	rgb(0x0072b2), rgb(0xd55e00), rgb(0x009e73), rgb(0xcc79a7), rgb(0xe69f00), rgb(0x56b4e9), rgb(0x000000),
}

var (
	gridColor  = rgb(0xe8e8e8)
	guideColor = rgb(0x808080)
)

func rgb(hex uint32) color.RGBA {
	return color.RGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: 0xff}
}

// glyph gives each series a shape as well as a colour, for print in grey.
func glyph(series int) draw.GlyphStyle {
	shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.CrossGlyph{}, draw.SquareGlyph{}, draw.TriangleGlyph{}}
	return draw.GlyphStyle{Color: palette[series%len(palette)], Radius: 2, Shape: shapes[series%len(shapes)]}
}

const (
	labelSize vg.Length = 6
	tickSize  vg.Length = 7
	titleSize vg.Length = 8
	// lineHeight is the least distance between labels above one another.
	lineHeight vg.Length = 7
)

// lettering is text that starts at its point and is centred on it in height.
func lettering(size vg.Length, ink color.Color) plottext.Style {
	return plottext.Style{
		Color:   ink,
		Font:    font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		YAlign:  -0.35,
		Handler: plot.DefaultTextHandler,
	}
}

// labelText is short, and in ASCII, which is all that the PDF writer encodes rightly.
func labelText(name string) string {
	const longest = 32
	text := spellOut(name, func(r rune) bool { return r < 0x7f })
	if len(text) > longest {
		return text[:10] + "..." + text[len(text)-longest+13:]
	}
	return text
}

// legendEntry has a glyph, or else a line.
type legendEntry struct {
	label string
	glyph *draw.GlyphStyle
	line  draw.LineStyle
}

// drawLegend flows entries along the top of c, and returns the rest of it.
func drawLegend(c draw.Canvas, entries []legendEntry) draw.Canvas {
	const key, gap = 12, 7
	if len(entries) == 0 {
		return c
	}
	style := lettering(tickSize, color.Black)
	at := vg.Point{X: c.Min.X + gap, Y: c.Max.Y - 4}
	for _, entry := range entries {
		label := labelText(entry.label)
		width := key + 2 + style.Width(label)
		if at.X+width > c.Max.X {
			at = vg.Point{X: c.Min.X + gap, Y: at.Y - tickSize - 2}
		}
		if entry.glyph != nil {
			c.DrawGlyphNoClip(*entry.glyph, at.Add(vg.Point{X: key - 3}))
		} else {
			c.StrokeLine2(entry.line, at.X, at.Y, at.X+key, at.Y)
		}
		c.FillText(style, at.Add(vg.Point{X: key + 2}), label)
		at.X += width + gap
	}
	c.Max.Y = at.Y - tickSize
	return c
}
