package vec

// SwapPairs exchanges each even lane with the next.
func (k *Kernel) SwapPairs(a V) V { return k.Unary(Op{"VPERMILPS $0xb1,", "rev64.4s", 0x4ea00800}, a) }

// Reduce combines all lanes with op, such as k.Add, and leaves the result in every lane.
// The order of the sum depends on the vector's width.
func (k *Kernel) Reduce(a V, op func(V, Src) V) V {
	if k.NEON {
		a = op(a, k.Binary(Op{"", "ext #8", 0x6e004000}, a, a))
		return op(a, k.SwapPairs(a))
	}
	swaps := []string{"VPERM2F128 $1,"}
	if k.Wide {
		swaps = []string{"VSHUFF32X4 $0x4e,", "VSHUFF32X4 $0xb1,"}
	}
	for _, swap := range swaps {
		a = op(a, k.Binary(Op{AVX2: swap}, a, a))
	}
	a = op(a, k.Unary(Op{AVX2: "VPERMILPS $0x4e,"}, a))
	return op(a, k.SwapPairs(a))
}

// ReduceAll is Reduce for a power of two of vectors, in the order of one vector that holds them all.
func (k *Kernel) ReduceAll(all []V, op func(V, Src) V) V {
	if len(all) == 1 {
		return k.Reduce(all[0], op)
	}
	halved := make([]V, len(all)/2)
	for i := range halved {
		halved[i] = op(all[i], all[len(halved)+i])
	}
	return k.ReduceAll(halved, op)
}

// JumpIfNone jumps if no lane of mask is set.
func (k *Kernel) JumpIfNone(mask V, target Label) {
	if k.NEON {
		r := k.Register()
		k.Emit("VMOV %v, %v", k.Unary(Op{"", "umaxv.4s", 0x6eb0a800}, mask).As("S[0]"), r)
		k.branch("CBZ %v,", target, r)
		return
	}
	if k.Wide {
		k.Emit("KORTESTW %[1]v, %[1]v", k.Compare("VPTESTMD", mask, mask))
	} else {
		k.Emit("VTESTPS %[1]v, %[1]v", mask)
	}
	k.branch("JEQ", target)
}

// NarrowToInt16 returns the int32 lanes of a and then of b as int16, saturated.
func (k *Kernel) NarrowToInt16(a, b V) V {
	if k.NEON {
		v := k.Unary(Op{"", "sqxtn.4h", 0x0e614800}, a)
		k.Word("sqxtn2.8h", 0x4e614800, v, b)
		return v
	}
	return k.Unary(Op{AVX2: "VPERMQ $0xd8,"}, k.Binary(Op{AVX2: "VPACKSSDW"}, a, b))
}

// StoreInt16 writes and returns, as int16, the int32 values of two vectors, or in AVX-512 of one, before zeros.
func (k *Kernel) StoreInt16(m Mem, vector func(i int) V) V {
	if !k.Wide {
		v := k.NarrowToInt16(vector(0), vector(1))
		k.Store(m, v)
		return v
	}
	v := k.Vector()
	k.Emit("VPMOVSDW %v, %v", vector(0), v.Half())
	k.Emit("VMOVUPS %v, %v", v.Half(), m)
	return v
}

// Transpose exchanges rows and lanes of a square of Lanes vectors.
func (k *Kernel) Transpose(rows []V) []V {
	low32, high32 := Op{"VUNPCKLPS", "zip1.4s", 0x4e803800}, Op{"VUNPCKHPS", "zip2.4s", 0x4e807800}
	low64, high64 := Op{"VUNPCKLPD", "zip1.2d", 0x4ec03800}, Op{"VUNPCKHPD", "zip2.2d", 0x4ec07800}
	var out []V
	for r := rows; len(r) > 0; r = r[4:] {
		a, b := k.Binary(low32, r[0], r[1]), k.Binary(high32, r[0], r[1])
		c, d := k.Binary(low32, r[2], r[3]), k.Binary(high32, r[2], r[3])
		out = append(out, k.Binary(low64, a, c), k.Binary(high64, a, c), k.Binary(low64, b, d), k.Binary(high64, b, d))
	}
	if !k.NEON {
		for i := range 4 {
			a, b := out[i], out[i+4]
			out[i], out[i+4] = k.Binary(Op{AVX2: "VPERM2F128 $0x20,"}, a, b), k.Binary(Op{AVX2: "VPERM2F128 $0x31,"}, a, b)
		}
	}
	return out
}
