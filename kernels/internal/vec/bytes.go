package vec

import (
	"fmt"
	"math/bits"
)

// The operations of this file treat a vector as parts of 16 bytes, four in AVX-512, two in AVX2 and one in NEON,
// and never move anything from one part to another.

// Parts is the number of 16-byte parts in a vector.
func (k *Kernel) Parts() int { return k.Bytes / 16 }

// EveryPart returns the address of 16 constant bytes, repeated in every part.
func (k *Kernel) EveryPart(byteAt func(j int) int) Mem {
	data := make([]byte, Pick(k, 32, 16))
	for j := range data {
		data[j] = byte(byteAt(j % 16))
	}
	m := k.Table(data)
	m.everyPart = true
	return m
}

// LoadParts loads each part from its own address.
func (k *Kernel) LoadParts(at func(part int) Mem) V {
	if k.NEON {
		return k.Load(at(0))
	}
	v := k.Vector()
	k.Emit(k.x86("VMOVDQU")+" %v, %v", at(0), v.Low())
	for part := 1; part < k.Parts(); part++ {
		k.insertPart(v, part, at(part))
	}
	return v
}

func (k *Kernel) insertPart(v V, part int, from any) {
	k.Emit(k.x86("VINSERTI128")+" $%v, %v, %[3]v, %[3]v", part, from, v)
}

// LoadEveryPart loads the same 16 bytes into every part.
func (k *Kernel) LoadEveryPart(m Mem) V {
	if k.NEON {
		return k.Load(m)
	}
	return k.Unary(Op{AVX2: "VBROADCASTI128"}, m)
}

// StoreParts writes each part to its own address.
func (k *Kernel) StoreParts(at func(part int) Mem, v V) {
	k.StoreLow16(at(0), v)
	for part := 1; part < k.Parts(); part++ {
		k.Emit(k.x86("VEXTRACTI128")+" $%v, %v, %v", part, v, at(part))
	}
}

// LoadItems fills every part with items of 4 or 8 bytes, each from its own address.
func (k *Kernel) LoadItems(size int, at func(part, item int) Mem) V {
	var all V
	for part := range k.Parts() {
		v, kind := k.Vector(), size/8
		for item := range 16 / size {
			switch m := at(part, item); {
			case item == 0:
				k.Emit(Pick(k, "VMOV"+"DQ"[kind:kind+1], "FMOV"+"SD"[kind:kind+1])+" %v, %v", m, v.Low())
			case k.NEON:
				k.loadLane(v, "SD"[kind], item, m)
			default:
				k.Emit("VPINSR"+"DQ"[kind:kind+1]+" $%v, %v, %[3]v, %[3]v", item, m, v.Low())
			}
		}
		if part == 0 {
			all = v
		} else {
			k.insertPart(all, part, v.Low())
		}
	}
	return all
}

func (k *Kernel) loadLane(v V, size byte, lane int, m Mem) {
	address := m.base
	if m.offset != 0 || m.symbol != "" {
		address = k.Address(m)
	}
	k.Emit("VLD1 (%v), %v", address, v.As(fmt.Sprintf("%c[%d]", size, lane)))
}

func (k *Kernel) moveUnsigned(size int, from any) R {
	r, moves := k.Register(), Pick(k, []string{"MOVBLZX", "MOVWLZX", "MOVL", "MOVQ"}, []string{"MOVBU", "MOVHU", "MOVWU", "MOVD"})
	k.Emit(moves[bits.TrailingZeros(uint(size))]+" %v, %v", from, r)
	return r
}

// LoadUnsigned loads an integer of 1, 2, 4 or 8 bytes.
func (k *Kernel) LoadUnsigned(m Mem, size int) R { return k.moveUnsigned(size, m) }

// NextField returns field i of r, which has fields of size bytes that are taken in order. It uses r up.
func (k *Kernel) NextField(r R, size, i int, last bool) R {
	if k.NEON {
		field := k.Register()
		k.Emit("UBFX $%v, %v, $%v, %v", 8*size*i, r, 8*size, field)
		return field
	}
	if i > 0 {
		k.Emit("SHRQ $%v, %v", 8*size, r)
	}
	if last {
		return r
	}
	return k.moveUnsigned(size, r)
}

// Shuffle picks the bytes of a that indices name, from 0 to 15. The index 0x80 gives zero.
func (k *Kernel) Shuffle(a V, indices Src) V {
	return k.Binary(Op{"VPSHUFB", "tbl", 0x4e000000}, a, indices)
}

// Rearrange is Shuffle with constant indices. On amd64, moving whole lanes needs no load.
func (k *Kernel) Rearrange(a V, index func(j int) int) V {
	same, whole, lanes := true, true, 0
	for j := range 16 {
		lane := index(j&^3) / 4
		same, whole, lanes = same && index(j) == j, whole && lane < 4 && index(j) == 4*lane+j%4, lanes|lane<<(j/4*2)
	}
	switch {
	case same:
		return a
	case whole && !k.NEON:
		return k.Unary(Op{AVX2: fmt.Sprintf("VPSHUFD $%d,", lanes)}, a)
	}
	return k.Shuffle(a, k.EveryPart(index))
}

// Zip interleaves the items, of 1, 2, 4 or 8 bytes, of the first halves of a and b, and of their second halves.
func (k *Kernel) Zip(size int, a, b V) (first, second V) {
	kind := bits.TrailingZeros(uint(size))
	items, arrangement, opcode := []string{"BW", "WD", "DQ", "QDQ"}[kind], []string{"16b", "8h", "4s", "2d"}[kind], 0x4e003800|uint32(kind)<<22
	return k.Binary(Op{"VPUNPCKL" + items, "zip1." + arrangement, opcode}, a, b), k.Binary(Op{"VPUNPCKH" + items, "zip2." + arrangement, opcode | 0x4000}, a, b)
}

// Unzip returns the even lanes of a and then of b, and their odd lanes.
func (k *Kernel) Unzip(a, b V) (even, odd V) {
	return k.Binary(Op{"VSHUFPS $0x88,", "uzp1.4s", 0x4e801800}, a, b), k.Binary(Op{"VSHUFPS $0xdd,", "uzp2.4s", 0x4e805800}, a, b)
}

// AddBytes returns a+b in int8, wrapping.
func (k *Kernel) AddBytes(a V, b Src) V { return k.Binary(Op{"VPADDB", "add.16b", 0x4e208400}, a, b) }

// EqualBytes returns all ones in the bytes where a equals b.
func (k *Kernel) EqualBytes(a V, b Src) V {
	return k.comparison(Op{"VPCMPEQB", "cmeq.16b", 0x6e208c00}, "B", a, b)
}

// SignBytes returns a times signs, whose bytes are 1 or -1. On amd64 only their signs matter.
func (k *Kernel) SignBytes(a V, signs Src) V {
	if k.Wide {
		panic("AVX-512 has NegateBytes instead")
	}
	return k.Binary(Op{"VPSIGNB", "mul.16b", 0x4e209c00}, a, signs)
}

// AndNot returns a&^b.
func (k *Kernel) AndNot(a, b V) V {
	if k.NEON {
		return k.Binary(Op{"", "bic", 0x4e601c00}, a, b)
	}
	return k.Binary(Op{AVX2: "VPANDN"}, b, a)
}

// MulWords returns a*b in int16, wrapping.
func (k *Kernel) MulWords(a V, b Src) V { return k.Binary(Op{"VPMULLW", "mul.8h", 0x4e609c00}, a, b) }

// ShiftWords shifts each 16 bits left, or right with zeros if bits is negative.
func (k *Kernel) ShiftWords(a V, bits int) V {
	switch {
	case bits > 0:
		return k.Shift(Op{"VPSLLW", "shl.8h", 0x4f005400 | uint32(16+bits)<<16}, a, bits)
	case bits < 0:
		return k.Shift(Op{"VPSRLW", "ushr.8h", 0x6f000400 | uint32(32+bits)<<16}, a, -bits)
	}
	return a
}

// ShiftWordsSigned shifts each int16 right.
func (k *Kernel) ShiftWordsSigned(a V, bits int) V {
	return k.Shift(Op{"VPSRAW", "sshr.8h", 0x4f000400 | uint32(32-bits)<<16}, a, bits)
}

// ShiftRightSigned shifts each int32 right.
func (k *Kernel) ShiftRightSigned(a V, bits int) V {
	return k.Shift(Op{"VPSRAD", "sshr.4s", 0x4f000400 | uint32(64-bits)<<16}, a, bits)
}

// DotBytes adds to each int32 lane of sum the four products of its int8 values in a and b,
// of which b has no -128. In AVX-512, a is unsigned. AVX2 sums in 16 bits instead.
func (k *Kernel) DotBytes(sum, a, b V) {
	if k.Wide {
		k.Into(Op{AVX2: "VPDPBUSD"}, sum, a, b)
		return
	}
	if k.Extended {
		k.Word("sdot", 0x4e809400, sum, a, b)
		return
	}
	first, second := k.Binary(Op{"", "smull.8h", 0x0e20c000}, a, b), k.Binary(Op{"", "smull2.8h", 0x4e20c000}, a, b)
	k.Word("sadalp.4s", 0x4e606800, sum, k.Binary(Op{"", "addp.8h", 0x4e60bc00}, first, second))
}

// SumParts leaves each part's sum of floats in its first lane.
func (k *Kernel) SumParts(a V) V {
	a = k.Add(a, k.SwapPairs(a))
	return k.Add(a, k.Rearrange(a, func(j int) int { return j ^ 8 }))
}

// NextPart moves each part to the one before. It is for amd64.
func (k *Kernel) NextPart(a V) V {
	if k.Wide {
		return k.Binary(Op{AVX2: "VALIGND $4,"}, a, a)
	}
	return k.Unary(Op{AVX2: "VPERMQ $14,"}, a)
}
