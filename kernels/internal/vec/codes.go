package vec

// EqualInt returns a mask: all ones in the lanes where a and b have the same bits.
func (k *Kernel) EqualInt(a V, b Src) V {
	return k.comparison(Op{"VPCMPEQD", "cmeq.4s", 0x6ea08c00}, "D", a, b)
}

// StoreCodes writes 16 int32 values that fit a signed byte, as 16 bytes.
func (k *Kernel) StoreCodes(m Mem, codes []V) {
	if k.NEON {
		words := Op{"", "uzp1.8h", 0x4e401800}
		k.Store(m, k.Binary(Op{"", "uzp1.16b", 0x4e001800}, k.Binary(words, codes[0], codes[1]), k.Binary(words, codes[2], codes[3])))
		return
	}
	if k.Wide {
		k.Emit("VPMOVDB %v, %v", codes[0], m)
		return
	}
	words, upper := k.Binary(Op{AVX2: "VPACKSSDW"}, codes[0], codes[1]), k.Vector()
	k.Emit("VEXTRACTI128 $1, %v, %v", words, upper.Low())
	k.Emit("VPACKSSWB %[1]v, %[2]v, %[1]v", upper.Low(), words.Low())
	k.Emit("VPSHUFD $0xd8, %[1]v, %[1]v", upper.Low())
	k.StoreLow16(m, upper)
}

// StoreLow16 writes a vector's first 16 bytes.
func (k *Kernel) StoreLow16(m Mem, v V) {
	k.Emit(Pick(k, k.x86("VMOVDQU"), "FMOVQ")+" %v, %v", v.Low(), m)
}

// ShiftsRight returns ShiftRight for a count that is known only at run time, and may be zero.
func (k *Kernel) ShiftsRight(count R) func(V) V {
	counts := k.Vector()
	if k.NEON {
		k.Emit("VDUP %v, %v", count, counts.As("S4"))
		counts = k.SubInt(k.Zero(), counts)
	} else {
		k.Emit("VMOVQ %v, %v", count, counts.Low())
		counts = k.Splat(counts)
	}
	return func(a V) V { return k.Binary(shiftEach, a, counts) }
}

// shiftEach shifts right, on arm64 by the negative of the count.
var shiftEach = Op{"VPSRLVD", "ushl.4s", 0x6ea04400}

// ShiftLanesRight shifts each of a part's four lanes by its own count.
func (k *Kernel) ShiftLanesRight(a V, counts ...int) V {
	return k.Binary(shiftEach, a, k.EveryPart(func(j int) int { return Pick(k, 1, -1) * counts[j/4] >> (j % 4 * 8) }))
}
