package search

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"qeval/kernels"
)

// sample has heavy tails, ties, zeros of both signs, and one group of nothing else.
func sample(seed uint64, groups, size int) (values, importance []float32) {
	random := rand.New(rand.NewPCG(seed, 1))
	// The extra value puts the rest off alignment.
	values, importance = make([]float32, groups*size+1)[1:], make([]float32, groups*size+1)[1:]
	for i := range values {
		values[i] = float32(random.NormFloat64() * math.Exp(random.NormFloat64()/2))
		if random.IntN(4) == 0 {
			values[i] = float32(math.Round(float64(2*values[i]))) / 2
		}
		if i/size == 2 {
			values[i] *= 0
		}
		importance[i] = float32(min(random.IntN(9), 1)) * float32(math.Exp(2*random.NormFloat64()))
	}
	return values, importance
}

func loaded(values, importance []float32, size int) (*Batch, *Guess) {
	b, guess := new(Batch), new(Guess)
	var low, high Lanes
	Extremes(&low, &high, values, size)
	for g := range len(values) / size {
		if span := max(-low[g], high[g]); span > 0 {
			b.Norm[g] = 1 / span
		}
		guess.Scale[g], guess.Offset[g] = (high[g]-low[g])*b.Norm[g], low[g]*b.Norm[g]
	}
	b.Load(values, importance, size, 1.0/64)
	return b, guess
}

var (
	threeLevels = []int8{8, 25, 43}
	eightLevels = []int8{4, 12, 20, 28, 36, 44, 52, 62}
)

// A transcript lists results by name, exactly: %v tells all floats apart, the two zeros too.
type transcript []string

func (t *transcript) add(name string, results ...any) {
	*t = append(*t, name+": "+fmt.Sprint(results...))
}

// samePaths compares what run gives on each path, for whole and partial batches.
func samePaths(t *testing.T, run func(out *transcript, values, importance []float32, groups, size int)) {
	defer kernels.Use(kernels.Active())
	for _, size := range []int{16, 32} {
		for _, groups := range []int{1, 7, 33, Width} {
			values, importance := sample(uint64(groups), groups, size)
			var want transcript
			for _, path := range kernels.Paths() {
				kernels.Use(path)
				var got transcript
				if run(&got, values, importance, groups, size); path == kernels.Plain {
					want = got
				}
				for i := range want {
					if got[i] != want[i] {
						t.Fatalf("%d groups of %d on %s:\n got %.300s\nwant %.300s", groups, size, path, got[i], want[i])
					}
				}
			}
		}
	}
}

func TestTrialsAreTheSameOnEveryPath(t *testing.T) {
	samePaths(t, func(out *transcript, values, importance []float32, n, size int) {
		b, guess := loaded(values, importance, size)
		out.add("Load", b.Mass[:n], b.Weight[:n], b.Sum[:n], b.Energy[:n])
		var sums Sums
		var scales, affine Best
		lattice := Lattice{Low: -32, High: 31, OffsetHigh: 63}
		for g := range Width {
			lattice.Unit[g], lattice.OffsetUnit[g], scales.Loss[g], affine.Loss[g] = 0.007, -0.02, math.MaxFloat32, math.MaxFloat32
		}
		for trial, stretch := range []float32{0.05, -0.07, 0.13, 1e-9, 1e9} {
			b.TryIQ4(&sums, guess, stretch/16)
			out.add("TryIQ4", sums.Cross[:n], sums.Square[:n])
			b.TryIntegers(&sums, guess, stretch, -8, 7)
			out.add("TryIntegers", sums.Cross[:n], sums.Square[:n])
			b.KeepScale(&scales, &sums, &lattice, trial)
			out.add("KeepScale", scales.Loss[:n], scales.Overlap[:n], scales.Steps[:n], scales.Trial[:n])
			b.TryAffine(&sums, guess, stretch, 0.3, 15)
			out.add("TryAffine", sums.Cross[:n], sums.Square[:n], sums.Code[:n])
			b.KeepAffine(&affine, &sums, &lattice, trial)
			out.add("KeepAffine", affine.Loss[:n], affine.Overlap[:n], affine.Steps[:n], affine.OffsetSteps[:n], affine.Trial[:n])
		}
	})
}

func TestPointsAreTheSameOnEveryPath(t *testing.T) {
	books := []*Book{NewBook(kernels.CodebookIQ2XS, threeLevels), NewBook(kernels.CodebookIQ3XXS, eightLevels)}
	samePaths(t, func(out *transcript, values, importance []float32, n, size int) {
		b, guess := loaded(values, importance, size)
		var keys Keys
		var sums Sums
		for first := 0; first < size; first += 8 {
			b.Fold(&keys, first, first%16 == 0)
			out.add("Fold", keys[:n])
			for _, book := range books {
				index, loss := book.Nearest(values[first:], importance[first:], 0.03)
				out.add("Nearest", index, loss)
				for _, stretch := range []float32{0.01, 0, 1e9} {
					b.TryBook(&keys, &sums, guess, stretch, book, first)
					out.add("TryBook", keys[:n], sums.Cross[:n], sums.Square[:n])
				}
			}
		}
	})
}

func TestRoundingIsTheSameOnEveryPath(t *testing.T) {
	samePaths(t, func(out *transcript, values, _ []float32, n, size int) {
		var low, high, factors, magnitudes Lanes
		Extremes(&low, &high, values, size)
		Magnitudes(&magnitudes, values, make([]Lanes, size))
		out.add("Extremes and Magnitudes", low, high, magnitudes[:n])
		for g := range factors {
			factors[g] = []float32{1, -2, 0.25}[g%3]
		}
		// The whole of each buffer is compared, so its margins are too.
		memory := slices.Repeat([]byte{0xa5}, len(values)+64)
		codes := memory[31:]
		RoundAway(codes, values, size, &factors, 1)
		out.add("RoundAway", memory)
		for _, levels := range []*[16]int8{&kernels.LevelsIQ4, &kernels.LevelsFP4} {
			NewLevels(levels).Round(codes, values, size, &factors)
			out.add("Levels.Round", memory)
		}
		factors[0] = math.MaxFloat32
		RoundDown(codes, values, size, &factors, &low, 8.5, 63)
		out.add("RoundDown", memory)
	})
}

func TestPackPutsEachBitInItsPlace(t *testing.T) {
	defer kernels.Use(kernels.Active())
	blocks := Blocks{Count: 3, Bytes: 259, Weights: 256}
	codes := make([]byte, blocks.Count*blocks.Weights)
	_, _ = rand.NewChaCha8([32]byte{}).Read(codes)
	for _, c := range []struct{ from, bits, width int }{{0, 8, 32}, {0, 4, 8}, {0, 4, 64}, {4, 2, 32}, {2, 1, 32}, {4, 1, 1}, {0, 2, 1}} {
		want, perRun := make([]byte, blocks.Count*blocks.Bytes), c.width*8/c.bits
		for n, code := range codes {
			i := n % blocks.Weights
			want[1+n/blocks.Weights*blocks.Bytes+i/perRun*c.width+i%c.width] |= code >> c.from & byte(1<<c.bits-1) << (i % perRun / c.width * c.bits)
		}
		for _, path := range kernels.Paths() {
			kernels.Use(path)
			got := make([]byte, len(want))
			if blocks.Pack(got[1:], codes, c.from, c.bits, c.width); !slices.Equal(got, want) {
				t.Errorf("%+v on %s is wrong", c, path)
			}
		}
	}
}

func TestNearestIsAsGoodAsTryingEveryPoint(t *testing.T) {
	for _, c := range []struct {
		points kernels.Codebook
		levels []int8
		scale  float32
	}{{kernels.CodebookIQ2XXS, threeLevels, 0.04}, {kernels.CodebookIQ3XXS, eightLevels, 0.04}, {kernels.CodebookIQ1S, []int8{-1, 0, 1}, 1}} {
		book, dim := NewBook(c.points, c.levels), c.points.Dim
		values, importance := sample(1, 200, dim)
		for first := 0; first < len(values); first += dim {
			x, w := values[first:][:dim], importance[first:][:dim]
			loss := func(index int) (sum float64) {
				for j, p := range c.points.Point(index) {
					sum += float64(w[j]) * math.Pow(float64(x[j]-c.scale*float32(p)), 2)
				}
				return sum
			}
			least, worst := math.Inf(1), 0.0
			for index := range c.points.Len() {
				least, worst = min(least, loss(index)), max(worst, loss(index))
			}
			if index := book.Index(book.nearest(x, w, c.scale)); loss(index) > least+1e-4*worst {
				t.Fatalf("for %v in a batch, point %d loses %g, and the best %g", x, index, loss(index), least)
			}
			var roots []float32
			for _, v := range w {
				roots = append(roots, float32(math.Sqrt(float64(v))))
			}
			if index, reported := book.Nearest(x, roots, c.scale); loss(index) > 1.001*least+1e-9 || math.Abs(float64(reported)-least) > 0.001*least+1e-9 {
				t.Fatalf("for %v alone, point %d loses %g (reported as %g), and the best %g", x, index, loss(index), reported, least)
			}
		}
	}
}

func TestCurveFollowsTheLevels(t *testing.T) {
	for i := range 15 {
		var code float64
		for _, c := range iq4Curve {
			code = code*(float64(kernels.LevelsIQ4[i])+float64(kernels.LevelsIQ4[i+1]))/2 + float64(c)
		}
		if math.Abs(code-float64(i)-0.5) > 0.04 {
			t.Errorf("the midpoint after level %d goes to %g", i, code)
		}
	}
}

func TestFMARoundsOnce(t *testing.T) {
	// Each product is a tie of float32, which float64 is too short to break by adding c.
	for _, a := range []float32{1 + 0x1p-12, -1 - 0x1p-12, 1 + 0x3p-12} {
		for _, c := range []float32{0x1p-80, -0x1p-80, 0} {
			const b = 1 + 0x1p-12
			exact := new(big.Float).SetPrec(200).SetFloat64(float64(a) * b)
			if want, _ := exact.Add(exact, big.NewFloat(float64(c))).Float32(); fma(a, b, c) != want {
				t.Errorf("fma(%x, %x, %x) = %x, want %x", a, b, c, fma(a, b, c), want)
			}
		}
	}
}
