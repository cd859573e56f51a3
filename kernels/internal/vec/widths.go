package vec

import "fmt"

func (k *Kernel) fromHalves(a V) V {
	if k.NEON {
		return k.Unary(Op{"", "fcvtl", 0x0e217800}, a)
	}
	v := k.Vector()
	k.Emit("VCVTPH2PS %v, %v", a.Low(), v)
	return v
}

// LoadEight loads 8 bytes into the start of every part.
func (k *Kernel) LoadEight(m Mem) V {
	v := k.Vector()
	k.Emit(Pick(k, "VPBROADCASTQ", "FMOVD")+" %v, %v", m, Pick[any](k, v, v.Low()))
	return v
}

// LoadF16 loads Lanes f16 values as float32.
func (k *Kernel) LoadF16(m Mem) V {
	if k.NEON {
		return k.fromHalves(k.LoadEight(m))
	}
	return k.Unary(Op{AVX2: "VCVTPH2PS"}, m)
}

// LoadBF16 loads Lanes bf16 values as float32.
func (k *Kernel) LoadBF16(m Mem) V {
	if k.NEON {
		return k.Unary(Op{"", "shll.4s", 0x2e613800}, k.LoadEight(m))
	}
	return k.ShiftLeft(k.Unary(Op{AVX2: "VPMOVZXWD"}, m), 16)
}

// StoreF16 rounds to f16, ties to even, and writes Lanes values.
func (k *Kernel) StoreF16(m Mem, a V) {
	if k.NEON {
		k.Emit("FMOVD %v, %v", k.Unary(Op{"", "fcvtn", 0x0e216800}, a).Low(), m)
	} else {
		k.Emit("VCVTPS2PH $0, %v, %v", a, m)
	}
}

// StoreTops writes the top 16 bits of each lane.
func (k *Kernel) StoreTops(m Mem, a V) {
	a = k.ShiftRightSigned(a, 16)
	k.Emit(Pick(k, "VMOVDQU", "FMOVD")+" %v, %v", k.NarrowToInt16(a, a).Low(), m)
}

// LoadSixteen loads 16 int8 values as vectors of int32.
func (k *Kernel) LoadSixteen(m Mem) (out []V) {
	if !k.NEON {
		widen := Op{AVX2: "VPMOVSXBD"}
		return []V{k.Unary(widen, m), k.Unary(widen, m.At(8))}
	}
	bytes := k.Load(m)
	for _, op := range []Op{{"", "sxtl.8h", 0x0f08a400}, {"", "sxtl2.8h", 0x4f08a400}} {
		words := k.Unary(op, bytes)
		out = append(out, k.Unary(Op{"", "sxtl.4s", 0x0f10a400}, words), k.Unary(Op{"", "sxtl2.4s", 0x4f10a400}, words))
	}
	return out
}

// ShiftLeftBy shifts each 32-bit lane by its own count, from 0 to 31.
func (k *Kernel) ShiftLeftBy(a V, counts Src) V {
	return k.Binary(Op{"VPSLLVD", "ushl.4s", 0x6ea04400}, a, counts)
}

// GatherFloats returns table[index] for each lane's index.
func (k *Kernel) GatherFloats(table R, indices V) V {
	if k.NEON {
		return k.LoadItems(4, func(_, lane int) Mem {
			r := k.Register()
			k.Emit("VMOV %v, %v", indices.As(fmt.Sprintf("S[%d]", lane)), r)
			return k.Indexed(table, r, 4)
		})
	}
	v, mask := k.Zero(), k.Load(k.Bits(0xffffffff))
	k.Emit("VGATHERDPS %v, (%v)(%v*4), %v", mask, table, indices, v)
	return v
}

// PickOfSixteen returns table[index] for each lane's index, from 16 floats held in vectors.
func (k *Kernel) PickOfSixteen(table []V, indices V) V {
	if !k.NEON {
		permute := Op{AVX2: "VPERMPS"}
		return k.Select(k.ShiftLeft(indices, 28), k.Binary(permute, indices, table[1]), k.Binary(permute, indices, table[0]))
	}
	bytes := k.AddInt(k.Binary(Op{"", "mul.4s", 0x4ea09c00}, indices, k.Bits(0x04040404)), k.Bits(0x03020100))
	v, back := k.Shuffle(table[0], bytes), k.Load(k.Bits(0xf0f0f0f0))
	for _, part := range table[1:] {
		bytes = k.AddBytes(bytes, back)
		k.Word("tbx", 0x4e001000, v, part, bytes)
	}
	return v
}
