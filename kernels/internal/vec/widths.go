package vec

func (k *Kernel) fromHalves(a V) V {
	if k.NEON {
		return k.Unary(Op{"", "fcvtl", 0x0e217800}, a)
	}
	v := k.result()
	if k.Wide {
		k.Emit("VCVTPH2PS %v, %v", a.Half(), v)
	} else {
		k.Emit("VCVTPH2PS %v, %v", a.Low(), v)
	}
	return v
}

// loadEight loads 8 bytes into the start of every part.
func (k *Kernel) loadEight(m Mem) V {
	v := k.Vector()
	k.Emit(Pick(k, "VPBROADCASTQ", "FMOVD")+" %v, %v", m, Pick[any](k, v, v.Low()))
	return v
}

// LoadF16 loads Lanes f16 values as float32.
func (k *Kernel) LoadF16(m Mem) V {
	if k.NEON {
		return k.fromHalves(k.loadEight(m))
	}
	return k.Unary(Op{AVX2: "VCVTPH2PS"}, m)
}

// LoadBF16 loads Lanes bf16 values as float32.
func (k *Kernel) LoadBF16(m Mem) V {
	if k.NEON {
		return k.Unary(Op{"", "shll.4s", 0x2e613800}, k.loadEight(m))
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
		for at := 0; at < 16; at += k.Lanes {
			out = append(out, k.Unary(Op{AVX2: "VPMOVSXBD"}, m.At(at)))
		}
		return out
	}
	bytes := k.Load(m)
	for _, op := range []Op{{"", "sxtl.8h", 0x0f08a400}, {"", "sxtl2.8h", 0x4f08a400}} {
		words := k.Unary(op, bytes)
		out = append(out, k.Unary(Op{"", "sxtl.4s", 0x0f10a400}, words), k.Unary(Op{"", "sxtl2.4s", 0x4f10a400}, words))
	}
	return out
}
