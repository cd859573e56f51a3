package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const guardValue = -12345

// guarded returns n normal values at an odd alignment, and checks afterwards
// that their neighbours were left alone.
func guarded(t testing.TB, random *rand.Rand, n int, deviation float64) []float32 {
	all := slices.Repeat([]float32{guardValue}, n+35)
	x := all[3 : 3+n : 3+n]
	for i := range x {
		x[i] = float32(deviation * random.NormFloat64())
	}
	t.Cleanup(func() {
		if slices.ContainsFunc(slices.Concat(all[:3], all[3+n:]), func(v float32) bool { return v != guardValue }) {
			t.Error("a kernel wrote outside its buffer")
		}
	})
	return x
}

// agreeWithTwin runs compute on every path with the same random numbers. AVX-512 must give AVX2's very bits.
func agreeWithTwin(t *testing.T, tolerance float64, compute func(random *rand.Rand) []float32) {
	t.Helper()
	defer Use(Active())
	var want, last []float32
	for _, path := range Paths() {
		Use(path)
		got := compute(rand.New(rand.NewPCG(1, 2)))
		if path == Plain {
			want = got
		}
		if path == AVX512 && !slices.Equal(got, last) {
			t.Fatalf("%s gives %v, and %s %v", path, got, AVX2, last)
		}
		last = got
		for i, w := range want {
			if !(math.Abs(float64(got[i]-w)) <= tolerance*(1+math.Abs(float64(w)))) {
				t.Fatalf("%s: value %d is %g, and the twin's %g", path, i, got[i], w)
			}
		}
	}
}

func TestVectorKernelsAgreeWithTwins(t *testing.T) {
	for name, kernel := range map[string]func(x, a, b, c []float32){
		"AddScaled":        func(x, a, _, _ []float32) { AddScaled(x, a, 0.3) },
		"AddSquares":       func(x, a, _, _ []float32) { AddSquares(x, a) },
		"RMSNorm":          func(x, a, b, _ []float32) { Normalize(x, a, b, 1e-5, false) },
		"LayerNorm":        func(x, a, b, _ []float32) { Normalize(x, a, b, 1e-5, true) },
		"SiLU":             func(x, a, _, _ []float32) { x[0], x[1] = 3000, -3000; SiLU(x, a) },
		"GELU":             func(x, a, _, _ []float32) { x[0], x[1] = 3000, -3000; GELU(x, a) },
		"RotateNeighbours": func(x, a, b, _ []float32) { RotateNeighbours(x, a, b) },
		"RotateHalves":     func(x, a, b, c []float32) { RotateHalves(x, a, b, c); AddScaled(x, a, 2) },
		"FirstAbove":       func(x, a, _, _ []float32) { x[0], x[1] = float32(FirstAbove(a, 6)), float32(FirstAbove(a, 99)) },
		"Fold": func(x, a, b, c []float32) {
			reference, candidate := FoldReference(a, c, x), FoldCandidate(b, c, x)
			x[0], x[1] = reference.Cross+candidate.Largest, candidate.Cross+candidate.Sum+candidate.Squares/100
			copy(x[2:], candidate.Tempered[:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, n := range []int{2, 6, 8, 30, 64, 82, 250} {
				agreeWithTwin(t, 1e-5, func(random *rand.Rand) []float32 {
					x := guarded(t, random, n, 3)
					kernel(x, guarded(t, random, n, 3), guarded(t, random, n, 3), guarded(t, random, n, 1))
					return x
				})
			}
		})
	}
}

func TestProductsMatchFloat64(t *testing.T) {
	defer Use(Active())
	for _, path := range Paths() {
		Use(path)
		random := rand.New(rand.NewPCG(3, 4))
		for _, size := range [][3]int{{1, 1, 1}, {4, 16, 16}, {7, 19, 37}, {21, 70, 576}, {5, 33, 1301}, {12, 64, 600}} {
			tokens, rows, cols := size[0], size[1], size[2]
			x, w := guarded(t, random, tokens*cols, 1), guarded(t, random, rows*cols, 0.02)
			// The worst cases for overflow: parallel constant rows, and outliers that meet.
			for i := range cols {
				x[i], w[i] = -3000, -7
			}
			x[len(x)-1], w[len(w)-1], w[max(0, len(w)-3)] = 3000, 50, 50

			stride := RoundUp(rows, PanelWidth) + 5
			rounded, exact := guarded(t, random, RoundUp(tokens, TileTokens)*stride, 1), guarded(t, random, tokens*stride, 1)
			rounded[0] = float32(math.NaN())
			var in Inputs
			var panels Panels
			in.Pack(x, cols)
			panels.Reset(rows, cols)
			panels.Pack(w, 0)
			Multiply(rounded, stride, &in, &panels, 0, rows)
			new(FloatProduct).Multiply(exact, stride, x, w, cols)

			for token := range tokens {
				for r := range rows {
					var want, xx, ww float64
					for i := range cols {
						a, b := float64(x[token*cols+i]), float64(w[r*cols+i])
						want, xx, ww = want+a*b, xx+a*a, ww+b*b
					}
					at, scale := token*stride+r, math.Sqrt(xx*ww)
					if !(math.Abs(float64(rounded[at])-want) < 6e-4*scale && math.Abs(float64(exact[at])-want) < 1e-5*scale) {
						t.Fatalf("%s %v at (%d, %d): %g in int16 and %g in float32, want %g", path, size, token, r, rounded[at], exact[at], want)
					}
				}
			}
		}
	}
}

func TestProductKeepsNaN(t *testing.T) {
	defer Use(Active())
	for _, path := range Paths() {
		Use(path)
		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			x, dst := make([]float32, 32), make([]float32, TileTokens*PanelWidth)
			var in Inputs
			var panels Panels
			panels.Reset(1, len(x))
			panels.Pack(x, 0)
			x[5] = float32(bad)
			in.Pack(x, len(x))
			if Multiply(dst, PanelWidth, &in, &panels, 0, 1); AllFinite(dst[:1]) {
				t.Errorf("%s: an input of %v gave %v", path, bad, dst[0])
			}
		}
	}
}

func TestAttentionAgreesWithTwin(t *testing.T) {
	for _, size := range []int{6, 16, 40} {
		agreeWithTwin(t, 1e-5, func(random *rand.Rand) []float32 {
			sights := make([]Sight, 37)
			for i := range sights {
				sights[i] = Sight{From: i, To: 70 + i, HoleFrom: 50, HoleTo: 50 + i/2}
			}
			queries := guarded(t, random, len(sights)*(size+3), 2)
			new(Attention).Attend(queries, size+3, sights, guarded(t, random, 110*size, 1), guarded(t, random, 110*size, 1), size, 0.25)
			return queries
		})
	}
}

// BenchmarkMultiply gives the product's own speed, which bounds the forward pass.
func BenchmarkMultiply(b *testing.B) {
	for _, size := range [][2]int{{576, 576}, {3072, 768}, {8192, 2048}, {2048, 8192}} {
		const tokens = 128
		rows, cols := size[0], size[1]
		b.Run(fmt.Sprintf("%dx%d", rows, cols), func(b *testing.B) {
			random := rand.New(rand.NewPCG(5, 6))
			var in Inputs
			var panels Panels
			in.Pack(guarded(b, random, tokens*cols, 1), cols)
			panels.Reset(rows, cols)
			panels.Pack(guarded(b, random, rows*cols, 1), 0)
			dst := make([]float32, tokens*rows)
			for b.Loop() {
				Multiply(dst, rows, &in, &panels, 0, rows)
			}
			b.ReportMetric(float64(b.N*tokens*rows*cols)/b.Elapsed().Seconds()/1e9, "GMAC/s")
		})
	}
}
