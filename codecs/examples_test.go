package codecs_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"qeval/codecs"
)

func codecNamed(t testing.TB, spelling string) codecs.Codec {
	t.Helper()
	c, err := codecs.Lookup(spelling)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encodeAs(t testing.TB, spelling string, m codecs.Matrix) codecs.Encoded {
	t.Helper()
	encoded, err := codecs.Encode(t.Context(), codecNamed(t, spelling), "w", m, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func matrixOf(rows ...[]float32) codecs.Floats {
	return codecs.Floats{Size: codecs.Shape{Rows: len(rows), Cols: len(rows[0])}, Values: slices.Concat(rows...)}
}

func normalMatrix(rows, cols int) codecs.Floats {
	random := rand.New(rand.NewPCG(1, 2))
	m := codecs.Floats{Size: codecs.Shape{Rows: rows, Cols: cols}, Values: make([]float32, rows*cols)}
	for i := range m.Values {
		m.Values[i] = float32(0.05 * random.NormFloat64())
	}
	return m
}

func storedFloat(data []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(data)) }

func TestPackPutsTheFirstCodeLowest(t *testing.T) {
	packed, err := codecs.Pack([]byte{1, 0, 3, 2, 3, 3, 3, 3}, 2)
	if err != nil || !bytes.Equal(packed, []byte{177, 255}) {
		t.Errorf("got %v, %v", packed, err)
	}
	if _, err := codecs.Pack([]byte{1, 4}, 2); err == nil {
		t.Error("4 was packed into 2 bits")
	}
	if _, err := codecs.Pack(nil, 9); err == nil {
		t.Error("9 bits were accepted")
	}
	if _, err := codecs.Unpack(packed, 3, 6); err == nil {
		t.Error("18 bits were read from 2 bytes")
	}
}

func TestUnpackUndoesPack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bits := rapid.IntRange(1, 8).Draw(t, "bits")
		codes := rapid.SliceOf(rapid.ByteMax(byte(1<<bits-1))).Draw(t, "codes")
		codes = bytes.Repeat(codes, rapid.IntRange(1, 999).Draw(t, "repeats"))
		packed, _ := codecs.Pack(codes, bits)
		got, err := codecs.Unpack(packed, bits, len(codes))
		if err != nil || !bytes.Equal(got, codes) || len(packed) != (len(codes)*bits+7)/8 {
			t.Fatalf("%d bytes unpack to %v, %v", len(packed), got, err)
		}
	})
}

// The matrix and its errors are from DeepLearning.AI's course "Quantization in Depth".
func TestLinearWorkedExample(t *testing.T) {
	m := matrixOf([]float32{191.6, -13.5, 728.6}, []float32{92.14, 295.5, -184}, []float32{0, 684.6, 245.5})
	for _, c := range []struct {
		spelling string
		stride   int
		codes    []int
		mse      float64
	}{
		{"int8:tensor:asym", 3, []int{-23, -81, 127, -51, 6, -128, -77, 114, -8}, 1.5730},
		{"int8:tensor", 3, []int{33, -2, 127, 16, 52, -32, 0, 119, 43}, 2.5091913},
		{"int8:row", 7, []int{33, -2, 127, 40, 127, -79, 0, 127, 46}, 1.8084441},
		{"int8:col", 3, []int{127, -3, 127, 61, 55, -32, 0, 127, 43}, 1.0781488},
	} {
		encoded := encodeAs(t, c.spelling, m)
		var codes []int
		var mse float64
		for i, v := range codecs.ReadAll(encoded) {
			codes = append(codes, int(encoded.Bytes[i/3*c.stride+i%3])-128)
			mse += math.Pow(float64(v-m.Values[i]), 2) / 9
		}
		if !slices.Equal(codes, c.codes) || math.Abs(mse/c.mse-1) > 3e-5 {
			t.Errorf("%s: codes %v with error %.7f, want %v with %.7f", c.spelling, codes, mse, c.codes, c.mse)
		}
	}
	stored := encodeAs(t, "int8:tensor:asym", m).Bytes
	if scale, zero := storedFloat(stored[9:]), int(stored[13])-128; scale != 3.5788234 || zero != -77 {
		t.Errorf("scale %v and zero point %d, want 3.5788234 and -77", scale, zero)
	}
}

func TestLinearRules(t *testing.T) {
	for _, c := range []struct {
		spelling string
		in, want []float32
	}{
		{"int4", []float32{-7, 0.5, 1.5, 2.5}, []float32{-7, 0, 2, 2}},
		{"int4:full", []float32{-7.5, 7.5, 1}, []float32{-8, 7, 1}},
		{"int2:asym", []float32{2, 2.4, 3}, []float32{2, 2, 3}},
		{"int2:asym", []float32{-6, -6}, []float32{-6, -6}},
		{"int1", []float32{-1, 2, 3}, []float32{-2, 2, 2}},
		{"int1:asym", []float32{0.5, -2, -3.5}, []float32{0, -2, -2}},
		{"int2:g2", []float32{1, -1, 8, 3}, []float32{1, -1, 8, 0}},
		{"int2:b2", []float32{1, -1, 8}, []float32{1, -1, 8}},
	} {
		if got := codecs.ReadAll(encodeAs(t, c.spelling, matrixOf(c.in))); !slices.Equal(got, c.want) {
			t.Errorf("%s of %v is %v, want %v", c.spelling, c.in, got, c.want)
		}
	}
}

func TestPlanesWorkedExamples(t *testing.T) {
	for want, m := range map[string]codecs.Floats{
		"52 55 95 55 95 55 95 55 95 55 95 55 95 55 95 55 00 3c 00 00": matrixOf([]float32{1, -1, 0, 0.5}, []float32{0, 0, 0, 0}),
		"51 66 65 05 66 21 a6 05 05 21 a4 05 44 21 09 05 9a 39 00 40": matrixOf([]float32{0.1, -0.7, 0.33, 0.02}, []float32{2, -0.25, 1.5, -1}),
	} {
		if got := encodeAs(t, "bitnet_planes", m).Bytes; hex.EncodeToString(got) != strings.ReplaceAll(want, " ", "") {
			t.Errorf("got % x, want %s", got, want)
		}
	}
}

func TestPlanesKeepTheirErrorBound(t *testing.T) {
	m := normalMatrix(1, 4096)
	m.Values[0] = 0.5
	for spelling, bound := range map[string]float64{"bitnet_planes": 0.5 / (2 * 2187), "bitnet_planes:4": 0.5 / 54, "bitnet_planes:1": 0.5 / 2} {
		var worst float64
		for i, v := range codecs.ReadAll(encodeAs(t, spelling, m)) {
			worst = max(worst, math.Abs(float64(v-m.Values[i])))
		}
		if worst > bound*1.001 || worst < bound*0.5 {
			t.Errorf("%s: the largest error is %g, want just under %g", spelling, worst, bound)
		}
	}
}

func TestI2SLayouts(t *testing.T) {
	// Rows of 96 straddle the blocks.
	m := normalMatrix(4, 96)
	var mean float64
	for _, v := range m.Values {
		mean += math.Abs(float64(v)) / float64(len(m.Values))
	}
	for _, c := range []struct {
		spelling string
		place    func(j int) (at, bit int)
		trailer  int
		stored   float64
	}{
		{"i2_s", func(j int) (int, int) { return j/128*32 + j%32, 6 - 2*(j%128/32) }, 32, mean},
		{"i2_s:arm", func(j int) (int, int) { return j/64*16 + j%16, 6 - 2*(j%64/16) }, 32, mean},
		{"i2_s:seq", func(j int) (int, int) { return j / 4, 2 * (j % 4) }, 4, 1 / mean},
	} {
		encoded, n := encodeAs(t, c.spelling, m), len(m.Values)
		if got := float64(storedFloat(encoded.Bytes[n/4:])); len(encoded.Bytes) != n/4+c.trailer || math.Abs(got/c.stored-1) > 1e-6 {
			t.Errorf("%s: %d bytes that store %g, want %d and %g", c.spelling, len(encoded.Bytes), got, n/4+c.trailer, c.stored)
		}
		for j, got := range codecs.ReadAll(encoded) {
			at, bit := c.place(j)
			trit := max(-1, min(1, math.Round(float64(m.Values[j])/mean)))
			if code := encoded.Bytes[at] >> bit & 3; float64(code) != trit+1 || math.Abs(float64(got)-trit*mean) > 1e-7 {
				t.Fatalf("%s: weight %d has code %d and value %g, want the trit %g", c.spelling, j, code, got, trit)
			}
		}
	}
	if c, ok := codecs.FromGGML(36); !ok || c != codecNamed(t, "i2_s:x86") {
		t.Errorf("GGUF type 36 is %v", c)
	}
	if got := storedFloat(encodeAs(t, "i2_s", matrixOf(make([]float32, 128))).Bytes[32:]); got != 1e-5 {
		t.Errorf("zeros have the scale %g, want 1e-5", got)
	}
}
