package codecs

import (
	"math"
	"strings"

	"qeval/kernels"
)

// papers is the family of the formats that come from papers and GPUs.
const papers = "papers"

// The small floats of the Open Compute Project's specifications.
var (
	e2m1 = kernels.Minifloat{ExponentBits: 2, MantissaBits: 1, Largest: 6}
	e2m3 = kernels.Minifloat{ExponentBits: 2, MantissaBits: 3, Largest: 7.5}
	e3m2 = kernels.Minifloat{ExponentBits: 3, MantissaBits: 2, Largest: 28}
	e4m3 = kernels.Minifloat{ExponentBits: 4, MantissaBits: 3, Largest: 448}
	e5m2 = kernels.Minifloat{ExponentBits: 5, MantissaBits: 2, Largest: 57344}
)

func init() {
	for head, element := range map[string]kernels.Minifloat{"fp8_e4m3": e4m3, "fp8_e5m2": e5m2} {
		RegisterParser(head, func(options []string) (Codec, error) { return parseFP8(head, element, options) })
	}
	registerSpellings("fp8_e4m3", "fp8_e4m3:tensor", "fp8_e4m3:b128", "fp8_e5m2")

	for name, element := range map[string]kernels.Minifloat{
		"mxfp4_e2m1": e2m1, "mxfp6_e2m3": e2m3, "mxfp6_e3m2": e3m2, "mxfp8_e4m3": e4m3, "mxfp8_e5m2": e5m2,
	} {
		Register(microscaled(name, element))
	}
	for alias, head := range map[string]string{"fp8": "fp8_e4m3", "mxfp6": "mxfp6_e2m3", "mxfp8": "mxfp8_e4m3"} {
		RegisterParser(alias, func(options []string) (Codec, error) {
			return Lookup(strings.Join(append([]string{head}, options...), ":"))
		})
	}
}

func minifloatCodec(element kernels.Minifloat) *tiledCodec {
	return &tiledCodec{bits: element.Bits(), levels: element.Table(), round: element.Round}
}

func parseFP8(head string, element kernels.Minifloat, texts []string) (Codec, error) {
	options, err := pick(texts, choice{"row", "tensor", "gN", "bN"})
	if err != nil {
		return nil, err
	}
	c := minifloatCodec(element)
	c.info = Info{Family: papers, Origin: "OCP 8-bit floats"}
	c.scale, c.scaleFor, c.reach = f32, scaleToReach(element.Largest), element.Largest
	c.describe(head, options, "row", "row")
	return c.withRounder(), nil
}

// microscaled gives 32 elements the power of two that puts the largest in the element's top binade.
func microscaled(name string, element kernels.Minifloat) Codec {
	const group = 32
	shrink := float32(math.Ldexp(1, -math.Ilogb(float64(element.Largest))))
	c := minifloatCodec(element)
	c.info = Info{Name: name, Family: papers, Origin: "OCP Microscaling", Block: group, RowWise: true}
	c.tile, c.scale = Shape{1, group}, e8m0
	c.scaleFor = func(low, high float32) float32 { return peak(low, high) * shrink }
	return c.withRounder()
}

// e8m0 keeps only a float32's exponent, and so rounds down to a power of two from 2^-127 up.
var e8m0 = &floatCodec{
	name: "e8m0", width: 1, largest: math.MaxFloat32,
	narrow: func(dst []byte, src []float32) {
		for i, v := range src {
			dst[i] = byte(math.Float32bits(v) >> 23)
		}
	},
	widen: func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = math.Float32frombits(max(uint32(src[i])<<23, 1<<22))
		}
	},
}
