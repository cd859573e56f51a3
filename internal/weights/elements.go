package weights

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"

	"qeval/codecs"
)

var little = binary.LittleEndian

// elementTypes are the types of plain arrays, by their names in safetensors.
var elementTypes = map[string]codecs.Codec{
	"F32":  registered("f32"),
	"F16":  registered("f16"),
	"BF16": registered("bf16"),
	"F64":  &element{"f64", 8, func(b []byte) float32 { return float32(math.Float64frombits(little.Uint64(b))) }},

	"BOOL": &element{"bool", 1, func(b []byte) float32 { return float32(min(b[0], 1)) }},
	"U8":   &element{"u8", 1, func(b []byte) float32 { return float32(b[0]) }},
	"U16":  &element{"u16", 2, func(b []byte) float32 { return float32(little.Uint16(b)) }},
	"U32":  &element{"u32", 4, func(b []byte) float32 { return float32(little.Uint32(b)) }},
	"U64":  &element{"u64", 8, func(b []byte) float32 { return float32(little.Uint64(b)) }},
	"I8":   &element{"i8", 1, func(b []byte) float32 { return float32(int8(b[0])) }},
	"I16":  &element{"i16", 2, func(b []byte) float32 { return float32(int16(little.Uint16(b))) }},
	"I32":  &element{"i32", 4, func(b []byte) float32 { return float32(int32(little.Uint32(b))) }},
	"I64":  &element{"i64", 8, func(b []byte) float32 { return float32(int64(little.Uint64(b))) }},

	"F8_E4M3": byteFloat("f8_e4m3", e4m3),
	"F8_E5M2": byteFloat("f8_e5m2", func(code byte) float32 { return half(uint16(code) << 8) }),
	"F8_E8M0": byteFloat("f8_e8m0", e8m0),
}

func registered(name string) codecs.Codec {
	codec, err := codecs.Lookup(name)
	if err != nil {
		panic(err)
	}
	return codec
}

// element is a type that files hold and that we only read.
type element struct {
	name  string
	size  int
	value func([]byte) float32
}

func (e *element) Info() codecs.Info { return codecs.Info{Name: e.name, Block: 1, RowWise: true} }

func (e *element) Size(shape codecs.Shape) int { return e.size * shape.Len() }

func (e *element) Encode([]byte, codecs.Input) error {
	return fmt.Errorf("%s can be read but not written", e.name)
}

func (e *element) Decode(dst []float32, src []byte, shape codecs.Shape, firstRow int) {
	src = src[firstRow*shape.Cols*e.size:]
	for i := range dst {
		dst[i] = e.value(src[i*e.size:])
	}
}

func byteFloat(name string, value func(code byte) float32) *element {
	var table [256]float32
	for code := range table {
		table[code] = value(byte(code))
	}
	return &element{name, 1, func(b []byte) float32 { return table[b[0]] }}
}

func half(bits uint16) float32 { return float16.Frombits(bits).Float32() }

// e4m3 puts the fields in a half, whose exponent's bias is 8 more.
func e4m3(code byte) float32 {
	if code&0x7f == 0x7f {
		return float32(math.NaN())
	}
	return 256 * half(uint16(code&0x80)<<8|uint16(code&0x7f)<<7)
}

func e8m0(code byte) float32 {
	if code == 0xff {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, int(code)-127))
}
