package codecs_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
)

func TestSpellingsHaveOneNameAndTheirSize(t *testing.T) {
	for _, c := range []struct {
		spelling, name string
		bits           float64
	}{
		{" F16 ", "f16", 16},
		{"INT4:Asym:G128:f16", "int4:g128:asym", 4 + 20.0/128},
		{"int4:g128", "int4:g128", 4.125},
		{"int3:g32:f32", "int3:g32:f32", 4},
		{"int8:row:sym:f32", "int8", 8 + 32.0/4096},
		{"fp8:g128", "fp8_e4m3:g128", 8.25},
		{"mxfp6", "mxfp6_e2m3", 6.25},
		{"nvfp4:tensor", "nvfp4:tensor", 4.5},
		{"nf4:g64", "nf4", 4.5},
		{"nf4:double", "nf4:double", 4.127},
		{"hqq", "hqq4", 4.5},
		{"pow2", "pow2:int16", 16},
		{"bitnet_planes:8", "bitnet_planes", 16 + 16.0/4096},
		{"i2_s:x86", "i2_s", 2},
	} {
		codec := codecNamed(t, c.spelling)
		if name, bits := codec.Info().Name, codecs.NominalBits(codec); name != c.name || math.Abs(bits-c.bits) > 1e-4 {
			t.Errorf("%q is %s at %g bits, want %s at %g", c.spelling, name, bits, c.name, c.bits)
		}
	}
}

func TestLookupSaysWhatIsWrong(t *testing.T) {
	for spelling, want := range map[string]string{
		"bf-16":                      "did you mean bf16?",
		"bitnet_plane:4":             "did you mean bitnet_planes?",
		"something":                  `"something"; known formats: bf16, `,
		"f16:row":                    "f16 takes no options",
		"int4:x":                     "row|tensor|col|gN|bN, sym|full|asym, f16|f32",
		"int4:":                      `unknown option ""`,
		"int4:gn":                    `unknown option "gn"`,
		"int4:g0":                    "N must be from 1",
		"int4:g99999999999999999999": "N must be from 1",
		"int4:row:g32":               "row and g32 exclude each other",
		"int1:full":                  "both its codes",
		"nf4:g3:double":              "even group",
		"nvfp4:row":                  "the options are tensor",
		"bitnet_planes:9":            "from 1 to 8",
		"pow2:exponents=":            "needs the path",
		"pow2:exponents=C:/No.json":  "C:/No.json",
	} {
		if _, err := codecs.Lookup(spelling); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", spelling, err, want)
		}
	}
}

func TestFamiliesCoverAllAndAreNotCodecs(t *testing.T) {
	var members []codecs.Codec
	for _, family := range codecs.Families() {
		if _, err := codecs.Lookup(family); err == nil {
			t.Errorf("%s is both a family and a codec", family)
		}
		members = append(members, codecs.Family(strings.ToUpper(family))...)
	}
	if len(members) != len(codecs.All()) || len(codecs.Family("all")) != len(members) || codecs.Family("f16") != nil {
		t.Errorf("the families have %d codecs, of %d", len(members), len(codecs.All()))
	}
}

func TestRegisterRefusesATakenName(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("f16 was registered twice")
		}
	}()
	codecs.Register(codecs.F16)
}

func TestFitFollowsFallbacks(t *testing.T) {
	for _, c := range []struct {
		spelling string
		cols     int
		want     string
	}{
		{"int4:g128:asym", 768, "int4:g128:asym"},
		{"int4:g128:asym", 576, "int4:g64:asym"},
		{"int4:g128:asym", 100, "int4:asym"},
		{"nf4:double", 96, "nf4:g32:double"},
		{"hqq4", 100, "f16"},
		{"mxfp8", 48, "f16"},
	} {
		if got := codecs.Fit(codecNamed(t, c.spelling), c.cols).Info().Name; got != c.want {
			t.Errorf("%s at %d columns is %s, want %s", c.spelling, c.cols, got, c.want)
		}
	}
}

func TestEncodeIsTheSameInRunsAndThreads(t *testing.T) {
	m := normalMatrix(301, 192)
	for _, spelling := range []string{"int3:g64:asym", "int8:col", "fp8:b128", "hqq3", "nf4:double", "nvfp4:tensor", "i2_s", "bitnet_planes", "pow2"} {
		c := codecNamed(t, spelling)
		want := make([]byte, c.Size(m.Size))
		if err := c.Encode(want, codecs.Input{Shape: m.Size, Values: m.Values, Threads: 1}); err != nil {
			t.Fatal(err)
		}
		got, err := codecs.Encode(t.Context(), c, "w", m, nil, 3)
		if err != nil || !bytes.Equal(got.Bytes, want) {
			t.Errorf("%s differs with 3 threads (%v)", spelling, err)
		}
		var noise, signal float64
		for i, v := range codecs.ReadAll(codecs.Rows(got, 290, 11)) {
			x := float64(m.Values[290*192+i])
			noise, signal = noise+math.Pow(float64(v)-x, 2), signal+x*x
		}
		if bound := 10 * math.Pow(4, -min(codecs.NominalBits(c), 6)); noise > bound*signal {
			t.Errorf("%s: the last rows' squared error is %g of their squares, want under %g", spelling, noise/signal, bound)
		}
	}
}

func TestEncodeRefusals(t *testing.T) {
	withNaN := normalMatrix(300, 128)
	withNaN.Values[200*128+5], withNaN.Values[299*128] = float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		spelling   string
		m          codecs.Floats
		importance []float32
		want       string
	}{
		{"f32", withNaN, nil, "row 200, column 5 is NaN"},
		{"pow2", withNaN, nil, "row 200, column 5 is NaN"},
		{"f16", matrixOf([]float32{-65520}), nil, "65520 overflows f16"},
		{"bf16", matrixOf([]float32{math.MaxFloat32}), nil, "overflows bf16"},
		{"int4:g2", matrixOf([]float32{7e6, 0}), nil, "a scale of 1e+06, in f16"},
		{"nf4", matrixOf([]float32{1}), nil, "block of 64"},
		{"f16", matrixOf([]float32{1}), []float32{1, 1}, "importance for 2"},
		{"f16", matrixOf([]float32{1}), []float32{-1}, "negative"},
	} {
		_, err := codecs.Encode(t.Context(), codecNamed(t, c.spelling), "blk.0.x", c.m, c.importance, 2)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "blk.0.x") {
			t.Errorf("%s gives %v, want the tensor's name and %q", c.spelling, err, c.want)
		}
	}
	if got := codecs.ReadAll(encodeAs(t, "f16", matrixOf([]float32{65519.996}))); !slices.Equal(got, []float32{65504}) {
		t.Errorf("the largest float that f16 can take became %v", got)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := codecs.Encode(ctx, codecs.F16, "w", withNaN, nil, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled encoding gives %v", err)
	}
}

func FuzzLookup(f *testing.F) {
	for _, seed := range []string{"int4:g128:asym", "FP8:b128", "nf4:g32:double", "hqq3:g8", "pow2:int8:round", "bitnet_planes:3", "q4k", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spelling string) {
		if strings.Contains(spelling, "=") {
			t.Skip("it would name a file")
		}
		c, err := codecs.Lookup(spelling)
		if err != nil {
			return
		}
		if again := codecNamed(t, c.Info().Name); again.Info() != c.Info() {
			t.Errorf("%q is %+v, but its name is %+v", spelling, c.Info(), again.Info())
		}
		if fitted := codecs.Fit(c, 96); 96%fitted.Info().Block != 0 {
			t.Errorf("%q falls back to %+v", spelling, fitted.Info())
		}
	})
}

func BenchmarkEncodeAndDecode(b *testing.B) {
	m := normalMatrix(64, 2048)
	for _, c := range codecs.All() {
		encoded, decoded := encodeAs(b, c.Info().Name, m), make([]float32, len(m.Values))
		for _, operation := range []struct {
			name string
			run  func()
		}{
			{"encode", func() { _ = c.Encode(encoded.Bytes, codecs.Input{Shape: m.Size, Values: m.Values, Threads: 1}) }},
			{"decode", func() { encoded.ReadRows(decoded, 0) }},
		} {
			b.Run(c.Info().Family+"/"+c.Info().Name+"/"+operation.name, func(b *testing.B) {
				for b.Loop() {
					operation.run()
				}
				b.ReportMetric(float64(b.N*len(m.Values))/float64(b.Elapsed()), "Gweights/s")
			})
		}
	}
}
