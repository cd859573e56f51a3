package codecs

import (
	"encoding/binary"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestPow2ExponentsAndItems(t *testing.T) {
	fixed := filepath.Join(t.TempDir(), "My Exponents=1.json")
	if err := os.WriteFile(fixed, []byte("\ufeff{\"w\": -15}\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		spelling string
		in       []float32
		exponent int
		items    []float64
	}{
		{"pow2", []float32{0, 0}, 0, []float64{0, 0}},
		{"pow2", []float32{1, -0.3}, -14, []float64{16384, -4915}},
		{"pow2", []float32{32767, -1.9}, 0, []float64{32767, -1}},
		{"pow2:round", []float32{32767, -1.9, 2.5}, 0, []float64{32767, -2, 2}},
		{"pow2", []float32{16383.5}, 0, []float64{16383}},
		{"pow2", []float32{16383.25}, -1, []float64{32766}},
		{"pow2", []float32{-32768}, 1, []float64{-16384}},
		{"pow2", []float32{-3, -3}, -13, []float64{-24576, -24576}},
		{"pow2", []float32{math.SmallestNonzeroFloat32}, -163, []float64{16384}},
		{"pow2:int8", []float32{1, -0.3}, -6, []float64{64, -19}},
		{"POW2:exponents=" + fixed, []float32{1, -2, 0.5}, -15, []float64{32767, -32768, 16384}},
	} {
		codec, err := Lookup(c.spelling)
		if err != nil {
			t.Fatal(err)
		}
		encoded, err := Encode(t.Context(), codec, "w", Floats{Shape{1, len(c.in)}, c.in}, nil, 1)
		if err != nil {
			t.Fatal(err)
		}
		exponent := int(int32(binary.LittleEndian.Uint32(encoded.Bytes[len(encoded.Bytes)-4:])))
		var items []float64
		for _, v := range ReadAll(encoded) {
			items = append(items, math.Ldexp(float64(v), -exponent))
		}
		if exponent != c.exponent || !slices.Equal(items, c.items) {
			t.Errorf("%s of %v is %v times 2^%d, want %v times 2^%d", c.spelling, c.in, items, exponent, c.items, c.exponent)
		}
	}
}

func TestParseExponents(t *testing.T) {
	got, err := parseExponents(`{"a": -14, "b": 3.0, "c": "-2", "a": -14}`)
	if want := map[string]int{"a": -14, "b": 3, "c": -2}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	for text, want := range map[string]string{
		"":                 "line 1",
		"{\n\"a\": 1,\n}":  "line 3",
		`[1]`:              "not a JSON object",
		`{"a": 1} {}`:      "after top-level value",
		`{"a": 1.5}`:       `"a" is not a whole number`,
		`{"a": null}`:      `"a" is not a whole number`,
		`{"a": [1]}`:       `"a" is not a whole number`,
		`{"a": 1e9}`:       "from -200 to 200",
		`{"a": 1, "a": 2}`: "two exponents",
	} {
		if _, err := parseExponents(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzParseExponents(f *testing.F) {
	for _, seed := range []string{`{"a": -14, "b": "2"}`, `{"a": {"b": 1}}`, `[`, ``} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		exponents, _ := parseExponents(text)
		for name, exponent := range exponents {
			if exponent < -maxExponent || exponent > maxExponent {
				t.Errorf("%q got the exponent %d", name, exponent)
			}
		}
	})
}
