package codecs_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"codeberg.org/sbinet/npyio"
	"codeberg.org/sbinet/npyio/npz"

	"qeval/codecs"
	"qeval/kernels"
)

const goldenFolder = "../testdata/ggml/"

func goldenFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(goldenFolder + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func goldenInput(t testing.TB) codecs.Input {
	in := codecs.Input{Shape: codecs.Shape{Rows: 16, Cols: 1024}}
	for name, array := range map[string]*[]float32{"weights.npy": &in.Values, "importance.npy": &in.Importance} {
		if err := npyio.Read(bytes.NewReader(goldenFile(t, name)), array); err != nil {
			t.Fatal(err)
		}
	}
	return in
}

// eachGGML runs a subtest for each quantized type.
func eachGGML(t *testing.T, run func(t *testing.T, c codecs.Codec)) {
	for _, layout := range kernels.Layouts() {
		t.Run(layout.Name, func(t *testing.T) { run(t, codecNamed(t, layout.Name)) })
	}
}

func encodeWhole(t testing.TB, c codecs.Codec, in codecs.Input) []byte {
	t.Helper()
	encoded := make([]byte, c.Size(in.Shape))
	if err := c.Encode(encoded, in); err != nil {
		t.Fatal(err)
	}
	return encoded
}

// weightedError is Σk(x-y)² / Σkx², with k the importance.
func weightedError(c codecs.Codec, in codecs.Input, encoded []byte) float64 {
	var noise, signal float64
	for i, y := range codecs.ReadAll(codecs.Encoded{Codec: c, Size: in.Shape, Bytes: encoded}) {
		x, k := float64(in.Values[i]), 1.0
		if in.Importance != nil {
			k = float64(in.Importance[i%in.Cols])
		}
		noise, signal = noise+k*(x-float64(y))*(x-float64(y)), signal+k*x*x
	}
	return noise / signal
}

func TestDirectRoundingGivesGGMLsBytes(t *testing.T) {
	in := goldenInput(t)
	in.Importance = nil
	for _, name := range []string{"q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q1_0", "q2_0", "tq1_0", "tq2_0", "mxfp4", "nvfp4"} {
		file, err := npz.Open(goldenFolder + name + ".npz")
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		var want []byte
		if err := file.Read("plain.npy", &want); err != nil {
			t.Fatal(err)
		}
		c := codecNamed(t, name)
		for _, path := range kernels.Paths() {
			previous := kernels.Use(path)
			if !bytes.Equal(encodeWhole(t, c, in), want) {
				t.Errorf("%s on %s differs from ggml", name, path)
			}
			kernels.Use(previous)
		}
	}
}

func TestErrorIsNoMoreThanGGMLs(t *testing.T) {
	var theirs map[string]map[string]float64
	if err := json.Unmarshal(goldenFile(t, "errors.json"), &theirs); err != nil {
		t.Fatal(err)
	}
	eachGGML(t, func(t *testing.T, c codecs.Codec) {
		for kind, limit := range theirs[c.Info().Name] {
			in := goldenInput(t)
			if kind == "plain" {
				in.Importance = nil
			}
			// The recorded errors have five digits.
			if ratio := weightedError(c, in, encodeWhole(t, c, in)) / limit; !(ratio <= 1.0001) {
				t.Errorf("%s: %.4f of ggml's error", kind, ratio)
			}
		}
	})
}

func TestGGMLTypesRoundTrip(t *testing.T) {
	eachGGML(t, func(t *testing.T, c codecs.Codec) {
		id, ok := codecs.GGMLType(c)
		if back, found := codecs.FromGGML(id); !ok || !found || back != c {
			t.Errorf("its id %d leads to %v", id, back)
		}
	})
}

// The digest holds every architecture to the same bytes, which the fusing of a*b+c in Go could break.
// It changes whenever a search does.
func TestBytesAreTheSameOnEveryArchitecture(t *testing.T) {
	in, digest := goldenInput(t), sha256.New()
	for _, layout := range kernels.Layouts() {
		c := codecNamed(t, layout.Name)
		encoded := encodeWhole(t, c, in)
		digest.Write(encoded)
		roundRow(c.(codecs.Rounder), encoded, slices.Clone(in.Values[in.Cols:][:in.Cols]), in.Importance)
		digest.Write(encoded[:c.Size(codecs.Shape{Rows: 1, Cols: in.Cols})])
	}
	digest.Write(encodeWhole(t, codecNamed(t, "iq2_xxs:row"), in))
	const want = "b47d71207c00fb6d"
	if got := hex.EncodeToString(digest.Sum(nil)[:8]); got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}

func roundRow(r codecs.Rounder, row []byte, values, importance []float32) {
	for column, step := 0, r.Step(); column < len(values); column += step {
		r.Round(row, column, values[column:][:step], importance[column:][:step])
	}
}

func TestRoundAllocatesNothing(t *testing.T) {
	eachGGML(t, func(t *testing.T, c codecs.Codec) {
		in := goldenInput(t)
		row := encodeWhole(t, c, in)
		if n := testing.AllocsPerRun(8, func() { roundRow(c.(codecs.Rounder), row, in.Values[:in.Cols], in.Importance) }); n != 0 {
			t.Errorf("%g allocations", n)
		}
	})
}

func BenchmarkRound(b *testing.B) {
	in := goldenInput(b)
	for _, layout := range kernels.Layouts() {
		b.Run(layout.Name, func(b *testing.B) {
			c := codecNamed(b, layout.Name)
			row, values := encodeWhole(b, c, in), make([]float32, in.Cols)
			for n := 0; b.Loop(); n++ {
				copy(values, in.Values[n%8*in.Cols:])
				roundRow(c.(codecs.Rounder), row, values, in.Importance)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*in.Cols), "ns/weight")
		})
	}
}
