package vec

// EqualInt returns a mask: all ones in the lanes where a and b have the same bits.
func (k *Kernel) EqualInt(a V, b Src) V { return k.Binary(Op{"VPCMPEQD", "cmeq.4s", 0x6ea08c00}, a, b) }

// CodeTable loads 16 bytes for TranslateCodes.
func (k *Kernel) CodeTable(m Mem) V {
	if k.NEON {
		return k.Load(m)
	}
	return k.Unary(Op{AVX2: "VBROADCASTI128"}, m)
}

// TranslateCodes replaces each lane, from 0 to 15, by that byte of table.
// Only the lowest byte of each result is the same on every architecture.
func (k *Kernel) TranslateCodes(table, codes V) V {
	return k.Binary(Op{"VPSHUFB", "tbl", 0x4e000000}, table, codes)
}

// StoreCodes writes 16 int32 values that fit a signed byte, as 16 bytes.
func (k *Kernel) StoreCodes(m Mem, codes []V) {
	if k.NEON {
		words := Op{"", "uzp1.8h", 0x4e401800}
		k.Store(m, k.Binary(Op{"", "uzp1.16b", 0x4e001800}, k.Binary(words, codes[0], codes[1]), k.Binary(words, codes[2], codes[3])))
		return
	}
	words, upper := k.Binary(Op{AVX2: "VPACKSSDW"}, codes[0], codes[1]), k.Vector()
	k.Emit("VEXTRACTI128 $1, %v, %v", words, upper.Low())
	k.Emit("VPACKSSWB %[1]v, %[2]v, %[1]v", upper.Low(), words.Low())
	k.Emit("VPSHUFD $0xd8, %[1]v, %[1]v", upper.Low())
	k.Emit("VMOVDQU %v, %v", upper.Low(), m)
}

// NextUint16 loads the uint16 at r, and moves r past it.
func (k *Kernel) NextUint16(r R) R {
	value := k.Register()
	k.Emit(Pick(k, "MOVWQZX", "MOVHU")+" %v, %v", r.At(0), value)
	k.Advance(r, 2)
	return value
}
