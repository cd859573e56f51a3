package vec

// Load returns s in a register: s itself if it already is one.
func (k *Kernel) Load(s Src) V {
	if v, ok := s.(V); ok {
		return v
	}
	v := k.Vector()
	if k.Wide && s.(Mem).everyPart {
		k.Emit("VBROADCASTI32X4 %v, %v", s, v)
		return v
	}
	k.Emit(Pick(k, "VMOVUPS", "FMOVQ")+" %v, %v", s, Pick[any](k, v, v.Low()))
	return v
}

// Store writes a vector.
func (k *Kernel) Store(m Mem, v V) {
	k.Emit(Pick(k, "VMOVUPS", "FMOVQ")+" %v, %v", Pick[any](k, v, v.Low()), m)
}

// StoreFirst writes the first lane.
func (k *Kernel) StoreFirst(m Mem, v V) { k.Emit(Pick(k, "VMOVSS", "FMOVS")+" %v, %v", v.Low(), m) }

// Broadcast loads 32 bits into every lane.
func (k *Kernel) Broadcast(m Mem) V {
	v := k.Vector()
	if k.NEON {
		k.Emit("VLD1R (%v), [%v]", k.Address(m), v.As("S4"))
	} else {
		k.Emit("VBROADCASTSS %v, %v", m, v)
	}
	return v
}

// Splat copies the first lane to every lane.
func (k *Kernel) Splat(a V) V {
	v := k.Vector()
	if k.NEON {
		k.Emit("VDUP %v, %v", a.As("S[0]"), v.As("S4"))
	} else {
		k.Emit("VBROADCASTSS %v, %v", a.Low(), v)
	}
	return v
}

// Spare keeps a vector that is only read: on the stack in AVX2, which has few registers.
func (k *Kernel) Spare(v V) Src {
	if k.Wide {
		return v
	}
	m := k.Stack(k.Bytes)
	k.Store(m, v)
	return m
}

// Zero returns a vector of zero bits.
func (k *Kernel) Zero() V {
	v := k.result()
	if k.NEON {
		k.Word("movi #0", 0x6f00e400, v)
	} else {
		k.Emit(k.x86("VPXOR")+" %[1]v, %[1]v, %[1]v", v)
	}
	return v
}

// Set gives dst a new value, as a loop's variable needs. Straight after the operation
// that made src, it costs nothing.
func (k *Kernel) Set(dst, src V) {
	in := instruction{format: "VMOVAPS %v, %v", operands: []any{src, dst}, move: true}
	if k.NEON {
		in.format, in.operands = "VMOV %v, %v", []any{src.As("B16"), dst.As("B16")}
	}
	k.code = append(k.code, in)
}

// Copy returns s in a register of its own, for operations that work in place.
func (k *Kernel) Copy(s Src) V {
	original, isRegister := s.(V)
	if !isRegister {
		return k.Load(s)
	}
	v := k.Vector()
	k.Set(v, original)
	return v
}
