// Package esp32 writes arrays as the C headers that Espressif's esp-face library takes.
package esp32

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strconv"

	"qeval/codecs"
	"qeval/internal/weights"
)

const (
	opening     = "#pragma once\n#include \"dl_lib_matrix3d.h\"\n"
	itemsSuffix = "_item_array"

	// The library has no matrix of 8-bit items, so such a header declares one with the same fields.
	int8Struct      = "qeval_matrix3dq8_t"
	int8Guard       = "QEVAL_MATRIX3DQ8"
	int8Declaration = "#ifndef " + int8Guard + "\n#define " + int8Guard + "\n#include <stdint.h>\n" +
		"typedef struct {\n\tint w, h, c, n, stride, exponent;\n\tint8_t *item;\n} " + int8Struct + ";\n#endif\n\n"
)

// A Definition describes one array of a header.
type Definition struct {
	// Name is the array's, and Identifier what C calls it.
	Name       string `json:"name"`
	Identifier string `json:"identifier"`
	Items      int    `json:"items"`
	// Exponent is nil unless the items are fixed point.
	Exponent *int `json:"exponent,omitempty"`
	// Saturated counts the weights that are beyond the items' range under that exponent.
	Saturated int `json:"saturated,omitempty"`
}

// WriteInput writes an image of bytes, in its own order.
func WriteInput(w io.Writer, image weights.Tensor) (Definition, error) {
	out, pixels := bufio.NewWriter(w), image.Bytes()
	fmt.Fprint(out, opening)
	writeItems(out, "uc_t", "input", len(pixels), func(text []byte, i int) []byte { return strconv.AppendInt(text, int64(pixels[i]), 10) })
	return Definition{Name: image.Name, Identifier: "input" + itemsSuffix, Items: len(pixels)}, out.Flush()
}

// WriteWeights writes tensors that are laid out as Keras has them: in fixed point, or as floats if fixed is nil.
func WriteWeights(ctx context.Context, w io.Writer, tensors []weights.Tensor, fixed *codecs.Pow2) ([]Definition, error) {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.Name
	}
	ids, err := identifiers(names)
	if err == nil && fixed != nil {
		err = fixed.CheckNames(names)
	}
	if err != nil {
		return nil, err
	}

	out := bufio.NewWriter(w)
	fmt.Fprint(out, opening+"#include \"dl_lib_matrix3dq.h\"\n\n")
	if fixed != nil && fixed.Format("", nil).Bits == 8 {
		fmt.Fprint(out, int8Declaration)
	}
	definitions := make([]Definition, len(tensors))
	for i, t := range tensors {
		m, err := arrange(ctx, t)
		if err != nil {
			return nil, err
		}
		definitions[i] = Definition{Name: t.Name, Identifier: ids[i], Items: len(m.values)}
		m.write(out, &definitions[i], fixed)
	}
	return definitions, out.Flush()
}

// A matrix3d is the library's tensor, whose values run over (n, h, w, c).
type matrix3d struct {
	n, h, w, c int
	values     []float32
}

// arrange moves a kernel's outputs from its last dimension to its first.
func arrange(ctx context.Context, t weights.Tensor) (matrix3d, error) {
	var m matrix3d
	switch d := t.Dims; len(d) {
	case 0, 1:
		m = matrix3d{n: 1, h: 1, w: 1, c: t.Shape().Len()}
	case 2:
		m = matrix3d{n: 1, h: d[1], w: d[0], c: 1}
	case 4:
		m = matrix3d{n: d[3], h: d[0], w: d[1], c: d[2]}
	default:
		return m, fmt.Errorf("tensor %s has the shape %v; a header takes vectors, (in, out) and (height, width, in, out)", t.Name, d)
	}
	finite, err := codecs.Encode(ctx, codecs.F32, t.Name, t, nil, 1)
	if err != nil {
		return m, err
	}
	m.values = codecs.ReadAll(weights.Tensor{Dims: []int{finite.Size.Rows, finite.Size.Cols}, Matrix: finite}.Transpose())
	return m, nil
}

// write also notes the exponent and the saturated weights in d.
func (m matrix3d) write(out *bufio.Writer, d *Definition, fixed *codecs.Pow2) {
	itemType, structType, exponentField := "fptp_t", "dl_matrix3d_t", ""
	appendItem := func(text []byte, i int) []byte {
		return append(strconv.AppendFloat(text, float64(m.values[i]), 'f', 6, 64), 'f')
	}
	if fixed != nil {
		format := fixed.Format(d.Name, m.values)
		itemType, structType = "qtp_t", "dl_matrix3dq_t"
		if format.Bits == 8 {
			itemType, structType = "int8_t", int8Struct
		}
		d.Exponent, exponentField = &format.Exponent, fmt.Sprintf("\t.exponent = %d,\n", format.Exponent)
		appendItem = func(text []byte, i int) []byte {
			item, fits := format.Item(m.values[i])
			if !fits {
				d.Saturated++
			}
			return strconv.AppendInt(text, int64(item), 10)
		}
	}
	writeItems(out, itemType, d.Identifier, len(m.values), appendItem)
	fmt.Fprintf(out, "const static %s %s = {\n", structType, d.Identifier)
	fmt.Fprintf(out, "\t.w = %d,\n\t.h = %d,\n\t.c = %d,\n\t.n = %d,\n\t.stride = %d,\n", m.w, m.h, m.c, m.n, m.w*m.c)
	fmt.Fprintf(out, "%s\t.item = (%s *)(&%s%s[0])\n};\n\n", exponentField, itemType, d.Identifier, itemsSuffix)
}

func writeItems(out *bufio.Writer, itemType, id string, count int, appendItem func(text []byte, i int) []byte) {
	const perLine = 8
	fmt.Fprintf(out, "const static %s %s%s[] = {\n\t", itemType, id, itemsSuffix)
	for i := range count {
		text := append(appendItem(out.AvailableBuffer(), i), ", "...)
		if (i+1)%perLine == 0 {
			text = append(text, "\n\t"...)
		}
		_, _ = out.Write(text) // Flush reports the first failure.
	}
	fmt.Fprint(out, "\n};\n\n")
}
