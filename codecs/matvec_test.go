package codecs_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"qeval/codecs"
	"qeval/kernels"
)

func normalValues(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func encodeNormal(t *testing.T, c codecs.Codec, random *rand.Rand, shape codecs.Shape) codecs.Encoded {
	t.Helper()
	m, err := codecs.Encode(t.Context(), c, "test", codecs.Floats{Size: shape, Values: normalValues(random, shape.Len())}, nil, 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestInt8BlockFollowsLlamaCpp(t *testing.T) {
	for name, want := range map[string]int{
		"f32": 0, "f16": 0, "bf16": 0, "q8_0": 32, "nvfp4": 32, "q1_0": 32, "q4_k": 256, "tq2_0": 256, "iq2_xxs:row": 256,
		"int4:g256": 32, "hqq4:g256": 32, "nf4:g256": 32, "i2_s": 32,
	} {
		if got := codecs.Int8Block(codecNamed(t, name)); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}

func TestMatvecIsDecodingThenMultiplying(t *testing.T) {
	defer kernels.Use(kernels.Active())
	all := codecs.All()
	for _, spelling := range []string{"int4:col", "int3:b64:asym", "int5:g96:asym:f32", "int1:g32", "int4:g256", "hqq4", "bitnet_planes:7"} {
		all = append(all, codecNamed(t, spelling))
	}
	for _, c := range all {
		random, block := rand.New(rand.NewPCG(1, 2)), c.Info().Block
		for _, shape := range []codecs.Shape{{Rows: 1, Cols: block}, {Rows: 7, Cols: (576 + block - 1) / block * block}, {Rows: 2, Cols: (256 + block - 1) / block * block}, {Rows: 150, Cols: (128 + block - 1) / block * block}} {
			m, x := encodeNormal(t, c, random, shape), normalValues(random, shape.Cols)
			weights, rounded := codecs.ReadAll(m), slices.Clone(x)
			kernels.RoundInt8(rounded, codecs.Int8Block(c))
			for _, path := range kernels.Paths() {
				kernels.Use(path)
				got := make([]float32, 2*shape.Rows)
				codecs.Matvec(got[:shape.Rows], m, x, 1)
				codecs.MatvecInt8(got[shape.Rows:], m, x, 1)
				for i, value := range got {
					var want float64
					for j, v := range [][]float32{x, rounded}[i/shape.Rows] {
						want += float64(v) * float64(weights[i%shape.Rows*shape.Cols+j])
					}
					if !(math.Abs(float64(value)-want) < 1e-3) {
						t.Errorf("%s, %v, %s: product %d is %g, want %g", c.Info().Name, shape, path, i, value, want)
					}
				}
			}
		}
	}
}

func TestLargeProductsAreTheSameInJobs(t *testing.T) {
	random, shape := rand.New(rand.NewPCG(3, 4)), codecs.Shape{Rows: 1031, Cols: 2048}
	values, x := codecs.Floats{Size: shape, Values: normalValues(random, shape.Len())}, normalValues(random, shape.Cols)
	for _, name := range []string{"f16", "q8_0", "int8:b128", "i2_s", "bitnet_planes:4", "fp8_e4m3"} {
		m, err := codecs.Encode(t.Context(), codecNamed(t, name), name, values, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		one, three, last := make([]float32, shape.Rows), make([]float32, shape.Rows), make([]float32, shape.Cols)
		codecs.Matvec(one, m, x, 1)
		codecs.Matvec(three, m, x, 3)
		m.ReadRows(last, shape.Rows-1)
		var want float64
		for i, w := range last {
			want += float64(w) * float64(x[i])
		}
		if !slices.Equal(one, three) || !(math.Abs(float64(one[shape.Rows-1])-want) < 1e-2) {
			t.Errorf("%s: the last row gives %g and %g, want %g", name, one[shape.Rows-1], three[shape.Rows-1], want)
		}
	}
}

func TestTheBoundedHeadFindsTheFullProductsBest(t *testing.T) {
	random, shape := rand.New(rand.NewPCG(5, 6)), codecs.Shape{Rows: 3000, Cols: 132}
	m := encodeNormal(t, codecNamed(t, "bitnet_planes"), random, shape)
	head, err := codecs.NewPlanesHead(m)
	if err != nil {
		t.Fatal(err)
	}
	full := make([]float32, shape.Rows)
	for _, k := range []int{1, 10, 40} {
		x := normalValues(random, shape.Cols)
		codecs.Matvec(full, m, x, 1)
		best, rescored := head.Top(x, k, 0, 2)
		if !slices.Equal(best, codecs.Best(full, k)) || rescored > shape.Rows/2 {
			t.Errorf("k = %d: got %v after scoring %d rows again, want %v", k, best, rescored, codecs.Best(full, k))
		}
		if fixed, rescored := head.Top(x, k, 200, 1); !slices.Equal(fixed, best) || rescored != 200 {
			t.Errorf("k = %d: got %v from %d rows, want %v from 200", k, fixed, rescored, best)
		}
	}
	if _, err := codecs.NewPlanesHead(encodeNormal(t, codecNamed(t, "bitnet_planes:4"), random, codecs.Shape{Rows: 1, Cols: 4})); err == nil {
		t.Error("four planes were taken for a head")
	}
}

func TestBestSortsAndPrefersEarlierRows(t *testing.T) {
	got := codecs.Best([]float32{-1, -5, -2, -9, -7, -2, 3, -8, -2}, 3)
	if want := []codecs.Scored{{Row: 6, Score: 3}, {Row: 0, Score: -1}, {Row: 2, Score: -2}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBestIsTheStartOfAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	scores, want := make([]float32, 500), make([]codecs.Scored, 500)
	for row := range scores {
		scores[row] = float32(random.IntN(100))
		want[row] = codecs.Scored{Row: row, Score: scores[row]}
	}
	scores[0] = float32(math.NaN())
	want = want[1:]
	slices.SortStableFunc(want, func(a, b codecs.Scored) int { return int(b.Score - a.Score) })
	for _, k := range []int{0, 1, 2, 40, 499} {
		if got := codecs.Best(scores, k); !slices.Equal(got, want[:k]) {
			t.Errorf("k = %d: got %v, want %v", k, got, want[:k])
		}
	}
}
