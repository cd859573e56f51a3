package codecs_test

import (
	"bytes"
	"encoding/json"
	"os"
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
