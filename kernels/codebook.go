package kernels

import (
	"embed"
	"strconv"
	"strings"
)

//go:embed codebooks/*.txt
var codebookFiles embed.FS

// A Codebook is the list of points that a format's indices choose from. Do not change it.
type Codebook struct {
	// Dim is the number of coordinates in a point.
	Dim int
	// Values holds the points one after another.
	Values []int8
}

// The codebooks of GGML's IQ formats, designed by Iwan Kawrakow. IQ1M shares IQ1S's.
var (
	CodebookIQ1S   = readCodebook("iq1_s", 8)
	CodebookIQ2XXS = readCodebook("iq2_xxs", 8)
	CodebookIQ2XS  = readCodebook("iq2_xs", 8)
	CodebookIQ2S   = readCodebook("iq2_s", 8)
	CodebookIQ3XXS = readCodebook("iq3_xxs", 4)
	CodebookIQ3S   = readCodebook("iq3_s", 4)
)

// The values of 4-bit codes: iq4_nl's and iq4_xs's, and E2M1's doubled. Do not change them.
var (
	LevelsIQ4 = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	LevelsFP4 = [16]int8{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

// Len is the number of points.
func (c Codebook) Len() int { return len(c.Values) / c.Dim }

// Point returns the coordinates of one point.
func (c Codebook) Point(index int) []int8 { return c.Values[index*c.Dim:][:c.Dim] }

// pointTables are a codebook as the kernels read it. Both are nil for a format without one.
type pointTables struct{ points, planes []byte }

// tables holds factor*value + offset for every value, as bytes.
func (c Codebook) tables(factor, offset int8) pointTables {
	table := make([]byte, len(c.Values))
	for i, value := range c.Values {
		table[i] = byte(factor*value + offset)
	}
	return pointTables{table, c.planes(table)}
}

// planes packs the points for AVX-512, or returns nil if they have too many levels. Each half of a point is one byte
// of ranks, the first lowest, and each half has a plane. Then come the levels that each field of a nibble stands for.
func (c Codebook) planes(values []byte) []byte {
	var present [256]bool
	for _, value := range values {
		present[value] = true
	}
	var levels []byte
	var ranks [256]byte
	for value, is := range present {
		if is {
			ranks[value], levels = byte(len(levels)), append(levels, byte(value))
		}
	}
	half := c.Dim / 2
	bits := 8 / half
	if len(levels) > 1<<bits {
		return nil
	}
	planes := make([]byte, 2*c.Len(), 4*c.Len())
	for i, value := range values {
		planes[i%c.Dim/half*c.Len()+i/c.Dim] |= ranks[value] << (i % half * bits)
	}
	for shift := 0; shift < 4; shift += bits {
		for nibble := range uint8(16) {
			planes = append(planes, levels[field(nibble, shift, bits)%len(levels)])
		}
	}
	return planes
}

func readCodebook(name string, dim int) Codebook {
	text, err := codebookFiles.ReadFile("codebooks/" + name + ".txt")
	if err != nil {
		panic(err)
	}
	book := Codebook{Dim: dim}
	for field := range strings.FieldsSeq(string(text)) {
		value, err := strconv.Atoi(field)
		if err != nil {
			panic(err)
		}
		book.Values = append(book.Values, int8(value))
	}
	return book
}
