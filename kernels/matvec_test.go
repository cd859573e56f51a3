package kernels

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDequantizeMatchesItsTwin(t *testing.T) {
	for _, l := range Layouts() {
		t.Run(l.Name, func(t *testing.T) {
			for _, blocks := range []int{0, 1, 3, 4, 5, 9, 67} {
				sameOnEveryPath(t, func(random *rand.Rand) []float32 {
					dst := guarded(t, random, blocks*l.Weights, 1)
					l.Dequantize(dst, randomBytes(random, blocks*l.Bytes))
					return dst
				})
			}
		})
	}
}

// tameBlocks returns blocks of random bytes with weights of a moderate size. With a fill that is not negative,
// most bytes are that, so that all codes are at one end of their range.
func tameBlocks(l *Layout, random *rand.Rand, blocks, fill int) []byte {
	defer Use(Use(Plain))
	src, weights := randomBytes(random, blocks*l.Bytes), make([]float32, l.Weights)
	for b := range slices.Chunk(src, l.Bytes) {
		for try := 0; ; try++ {
			copy(b, randomBytes(random, len(b)))
			for i := range b {
				if fill >= 0 && random.IntN(len(b)) >= try {
					b[i] = byte(fill)
				}
			}
			if l.Dequantize(weights, b); peakOrNaN(weights) < 1e7 && peakOrNaN(weights) > 1e-4 {
				break
			}
		}
	}
	return src
}

// checkProducts compares products with those of float64, allowing for float32's rounding of every term.
// That adds up the most where all terms are equal.
func checkProducts(t *testing.T, got, weights, x []float32) {
	t.Helper()
	for r, row := range slices.Collect(slices.Chunk(weights, len(x))) {
		var want, size float64
		largest := float64(peakOrNaN(row))
		for i, w := range row {
			want += float64(w) * float64(x[i])
			size += largest * math.Abs(float64(x[i]))
		}
		if !(math.Abs(float64(got[r])-want) <= float64(20+len(x)/16)*1e-7*size) {
			t.Fatalf("%s, %d columns: row %d of %d is %g, want %g", Active(), len(x), r, len(got), got[r], want)
		}
	}
}

// eachProduct runs check on every path, with and without rounding, on random activations and on extreme ones.
func eachProduct(t *testing.T, random *rand.Rand, cols, block int, check func(x, seen []float32, rounded bool)) {
	defer Use(Active())
	for _, x := range [][]float32{guarded(t, random, cols, 1), slices.Repeat([]float32{3000}, cols), slices.Repeat([]float32{-3000}, cols)} {
		seen := slices.Clone(x)
		RoundInt8(seen, block)
		for _, path := range Paths() {
			Use(path)
			check(x, x, false)
			check(x, seen, true)
		}
	}
}

func TestLayoutProductsMatchFloat64(t *testing.T) {
	// These points have too many levels for AVX-512's lookups.
	manyLevels := Codebook{Dim: 8, Values: make([]int8, 8*300)}
	for i := range manyLevels.Values {
		manyLevels.Values[i] = int8(i * 7 % 44)
	}
	for _, l := range append(Layouts(), IQ2XXSWith(manyLevels), IQ2XXSWith(CodebookIQ2S)) {
		t.Run(l.Name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(3, 4))
			var a Activations
			for _, c := range []struct{ rows, blocks, fill int }{{1, 1, -1}, {5, 5, -1}, {4, 4, -1}, {2, 11, -1}, {11, 4, -1}, {3, 4, 0xff}, {3, 4, 0}, {3, 4, 0x80}, {3, 4, 0x77}} {
				src, weights := tameBlocks(l, random, c.rows*c.blocks, c.fill), make([]float32, c.rows*c.blocks*l.Weights)
				l.Dequantize(weights, src)
				eachProduct(t, random, c.blocks*l.Weights, l.Int8Block(), func(x, seen []float32, rounded bool) {
					got := guarded(t, random, c.rows, 1)
					l.Prepare(&a, x, rounded)
					l.Matvec(got, src, &a)
					checkProducts(t, got, weights, seen)
				})
			}
		})
	}
}

func TestLinearProductsMatchFloat64(t *testing.T) {
	formats := []Linear{{Bits: 2, Quarters: 64}, {Bits: 2, Quarters: 128}}
	for bits := 1; bits <= 8; bits++ {
		formats = append(formats, Linear{Bits: bits})
	}
	for _, l := range formats {
		l.EvenlySpaced = true
		formats = append(formats, l)
	}
	for _, l := range formats {
		// Otherwise every five rows are followed by a gap, as a band's are by the next one's scales.
		gap := 6
		if l.EvenlySpaced {
			gap = 0
		}
		t.Run(fmt.Sprint(l), func(t *testing.T) {
			random := rand.New(rand.NewPCG(5, 6))
			for _, c := range []struct{ rows, cols, group, fill int }{{1, 128, 32, -1}, {3, 576, 64, -1}, {4, 160, 160, -1}, {2, 384, 96, -1}, {2, 640, 256, 0xff}, {2, 256, 128, 0}, {13, 128, 64, -1}} {
				l.Group = c.group
				rowBytes, groups := c.cols*l.Bits/8, (c.cols+c.group-1)/c.group
				src := randomBytes(random, c.rows*rowBytes)
				if c.fill >= 0 {
					copy(src, bytes.Repeat([]byte{byte(c.fill)}, len(src)))
				}
				scales, zeros, weights := guarded(t, random, c.rows*groups, 1), guarded(t, random, c.rows*groups, 9), make([]float32, c.rows*c.cols)
				for i := range weights {
					code, g := Packed{src, l.Bits}.At(i), i/c.cols*groups+i%c.cols/c.group
					if l.Quarters > 0 && c.cols%l.Quarters == 0 {
						at, shift := inQuarters(i, l.Quarters)
						code = field(src[at], shift, 2)
					}
					weights[i] = scales[g] * (float32(code) - zeros[g])
				}
				eachProduct(t, random, c.cols, 32, func(x, seen []float32, rounded bool) {
					var a Activations
					fused := l.Prepare(&a, x, rounded)
					if fused != (simd && c.cols%max(1, l.Quarters) == 0) {
						t.Fatalf("%s, %d columns: a kernel was found: %v", Active(), c.cols, fused)
					}
					if !fused {
						return
					}
					got, banded := guarded(t, random, c.rows, 1), bytes.Join(slices.Collect(slices.Chunk(src, 5*rowBytes)), make([]byte, gap))
					l.Matvec(got, banded, &a, func(row int, s, z []float32) int {
						copy(s, scales[row*groups:])
						copy(z, zeros[row*groups:])
						return row*rowBytes + row/5*gap
					})
					checkProducts(t, got, weights, seen)
				})
			}
		})
	}
}

func TestFloatProductsMatchFloat64(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, c := range []struct{ rows, cols int }{{1, 3}, {7, 75}, {8, 64}} {
		// Values of eight bits are exact in all three formats.
		weights := guarded(t, random, c.rows*c.cols, 20)
		roundScaled(weights, weights, 1, 1)
		f16, bf16 := randomBytes(random, 2*len(weights)), randomBytes(random, 2*len(weights))
		F32ToF16(f16, weights)
		F32ToBF16(bf16, weights)
		eachProduct(t, random, c.cols, 32, func(x, _ []float32, _ bool) {
			got := guarded(t, random, c.rows, 1)
			MatvecF32(got, FloatBytes(weights), x)
			checkProducts(t, got, weights, x)
			MatvecF16(got, f16, x)
			checkProducts(t, got, weights, x)
			MatvecBF16(got, bf16, x)
			checkProducts(t, got, weights, x)
		})
	}
}

func TestReadAllReadsEveryWord(t *testing.T) {
	sameOnEveryPath(t, func(random *rand.Rand) []float32 {
		mixed := ReadAll(randomBytes(random, 768))
		return []float32{float32(mixed >> 16), float32(mixed & 0xffff)}
	})
}
