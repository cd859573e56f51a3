package kernels_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"qeval/kernels"
)

// roundingCase makes a kernel's operands, at odd alignments and between sentinels, and collects its output.
type roundingCase struct {
	*rand.Rand
	n, group int
	floats   [][]float32
	bytes    [][]byte
}

// values are spread over many binades, with ties and zeros of both signs among them.
func (c *roundingCase) values(n int) []float32 {
	margin := 1 + c.IntN(8)
	memory := make([]float32, margin+n+margin)
	for i := range memory {
		v := math.Ldexp(c.NormFloat64(), c.IntN(24)-14)
		memory[i] = float32([]float64{v, v, math.Round(4*v) / 4, math.Round(v) + 0.5}[c.IntN(4)])
	}
	c.floats = append(c.floats, memory)
	return memory[margin : margin+n : margin+n]
}

func (c *roundingCase) extremeValues() []float32 {
	x := c.values(c.n)
	for _, v := range []float64{math.Inf(1), math.Inf(-1), 3e38, -3e9, 1e-42} {
		x[c.IntN(c.n)] = float32(v)
	}
	return x
}

// perGroup has a positive value for each group.
func (c *roundingCase) perGroup() []float32 {
	x := c.values((c.n + c.group - 1) / c.group)
	for i, v := range x {
		x[i] = max(v, -v) + 0.125
	}
	return x
}

func (c *roundingCase) codes(n, bits int) []byte {
	margin := 32 + c.IntN(8)
	memory := make([]byte, margin+n+margin)
	for i := range memory {
		memory[i] = byte(c.IntN(1 << bits))
	}
	c.bytes = append(c.bytes, memory)
	return memory[margin : margin+n : margin+n]
}

func (c *roundingCase) fixed() kernels.Fixed {
	return kernels.Fixed{Bits: 8 << c.IntN(2), Exponent: []int{0, -7, 3, -126, 126, -140}[c.IntN(6)], Truncate: c.IntN(2) == 0}
}

var minifloats = []kernels.Minifloat{
	{ExponentBits: 2, MantissaBits: 1, Largest: 6},
	{ExponentBits: 2, MantissaBits: 3, Largest: 7.5},
	{ExponentBits: 3, MantissaBits: 2, Largest: 28},
	{ExponentBits: 4, MantissaBits: 3, Largest: 448},
	{ExponentBits: 5, MantissaBits: 2, Largest: 57344},
}

func TestRoundingKernelsMatchTheirTwins(t *testing.T) {
	for name, run := range map[string]func(c *roundingCase){
		"WidenRanges":      func(c *roundingCase) { kernels.WidenRanges(c.perGroup(), c.perGroup(), c.values(c.n), c.group) },
		"LargestMagnitude": func(c *roundingCase) { c.values(1)[0] = kernels.LargestMagnitude(c.values(7 * c.n)) },
		"GroupMagnitudes":  func(c *roundingCase) { kernels.GroupMagnitudes(c.perGroup(), c.values(c.n), c.group) },
		"MultiplyGroups": func(c *roundingCase) {
			kernels.MultiplyGroups(c.values(c.n), c.values(c.n), c.group, c.perGroup(), c.perGroup())
		},
		"DivideGroups": func(c *roundingCase) {
			kernels.DivideGroups(c.values(c.n), c.values(c.n), c.group, c.perGroup(), c.perGroup())
		},
		"RefineZeros": func(c *roundingCase) {
			c.n *= c.group
			x := c.values(c.n)
			for i := range x[:c.n/2] {
				x[i] /= 1 << 14
			}
			c.values(1)[0] = float32(kernels.RefineZeros(c.perGroup(), c.perGroup(), x, c.group, 15))
		},
		"RoundToRange": func(c *roundingCase) { kernels.RoundToRange(c.codes(c.n, 8), c.extremeValues(), -128, 127) },
		"RoundToBins": func(c *roundingCase) {
			kernels.RoundToBins(c.codes(c.n, 8), c.extremeValues(), (*[15]float32)(c.values(15)))
		},
		"PeelTrits": func(c *roundingCase) {
			x := c.values(c.n)
			kernels.PeelTrits(c.codes(c.n, 8), x)
		},
		"Minifloat": func(c *roundingCase) { minifloats[c.IntN(len(minifloats))].Round(c.codes(c.n, 8), c.extremeValues()) },
		"PackCodes": func(c *roundingCase) {
			bits := 1 + c.IntN(8)
			kernels.PackCodes(c.codes((c.n*bits+7)/8, 8), c.codes(c.n, bits), bits)
		},
		"PackQuarters": func(c *roundingCase) {
			block, blocks := 64<<c.IntN(2), c.IntN(4)
			kernels.PackQuarters(c.codes(blocks*block/4, 8), c.codes(blocks*block, 2), block)
		},
		"TernaryQuarters": func(c *roundingCase) {
			block, blocks := 64<<c.IntN(2), c.IntN(4)
			kernels.TernaryQuarters(c.values(blocks*block), c.codes(blocks*block/4, 8), block, 0.3)
		},
		"Fixed.Encode": func(c *roundingCase) {
			f := c.fixed()
			f.Encode(c.codes(c.n*f.Bits/8, 8), c.extremeValues())
		},
		"Fixed.Decode": func(c *roundingCase) {
			f := c.fixed()
			f.Decode(c.values(c.n), c.codes(c.n*f.Bits/8, 8))
		},
	} {
		outputOn := func(path kernels.Path, seed int) []byte {
			defer kernels.Use(kernels.Use(path))
			c := &roundingCase{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), n: 1 + 3*seed, group: []int{1, 8, 5, 32, 24}[seed%5]}
			run(c)
			output, _ := binary.Append(bytes.Join(c.bytes, nil), binary.LittleEndian, slices.Concat(c.floats...))
			return output
		}
		for seed := range 120 {
			want := outputOn(kernels.Plain, seed)
			for _, path := range kernels.Paths()[1:] {
				if !bytes.Equal(outputOn(path, seed), want) {
					t.Fatalf("%s on %s differs from its twin, with seed %d", name, path, seed)
				}
			}
		}
	}
}

func TestMinifloatValuesRoundToTheirOwnCodes(t *testing.T) {
	for _, f := range minifloats {
		for code, v := range f.Values() {
			var got [1]byte
			if v != v || v == 0 {
				continue
			}
			if f.Round(got[:], []float32{v}); int(got[0]) != code {
				t.Errorf("%v: %g has the code %d, but rounds to %d", f, v, code, got[0])
			}
		}
	}
}

func TestDifferencesMatchTheirTwinAtAnyScale(t *testing.T) {
	sumsOn := func(path kernels.Path, x, y, weights []float32) []float64 {
		defer kernels.Use(kernels.Use(path))
		var d kernels.Differences
		d.Add(x, y, weights)
		return []float64{d.XX, d.EE, d.XE, d.WXX, d.WEE, d.Largest}
	}
	for _, n := range []int{1, 16, 77, 9001} {
		for _, scale := range []float32{1e-30, 1e-12, 1, 1e30} {
			c := &roundingCase{Rand: rand.New(rand.NewPCG(1, 0)), n: n, group: 1}
			x, y := c.values(n), c.values(n)
			for i := range x {
				x[i], y[i] = x[i]*scale, y[i]*scale
			}
			for _, weights := range [][]float32{nil, c.perGroup()} {
				want := sumsOn(kernels.Plain, x, y, weights)
				for _, path := range kernels.Paths()[1:] {
					got := sumsOn(path, x, y, weights)
					if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*math.Abs(b) }) {
						t.Errorf("%s, %d values of scale %g: got %v, want %v", path, n, scale, got, want)
					}
				}
			}
		}
	}
}
