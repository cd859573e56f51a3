package vec

// PairSums accumulates, in each 32-bit lane, products of the two int16 values in that lane.
// Sums wrap. NEON keeps the two products apart until Total.
type PairSums struct {
	k         *Kernel
	low, high V
}

// PairSums returns sums that start at zero.
func (k *Kernel) PairSums() PairSums {
	if k.NEON {
		return PairSums{k, k.Zero(), k.Zero()}
	}
	return PairSums{k: k, low: k.Zero()}
}

// Multiply starts a*b, and returns the step that adds it to the sums,
// so that the caller can keep the two apart in the instruction stream.
func (s PairSums) Multiply(a V, b Src) (add func()) {
	k := s.k
	if k.NEON {
		b := k.Load(b)
		k.Word("smlal.4s", 0x0e608000, s.low, a, b)
		k.Word("smlal2.4s", 0x4e608000, s.high, a, b)
		return func() {}
	}
	if k.Wide {
		return func() { k.Into(Op{AVX2: "VPDPWSSD"}, s.low, a, b) }
	}
	product := k.Binary(Op{AVX2: "VPMADDWD"}, a, b)
	return func() { k.Into(Op{AVX2: "VPADDD"}, s.low, s.low, product) }
}

// Total returns the int32 sums.
func (s PairSums) Total() V {
	if s.k.NEON {
		return s.k.Binary(Op{"", "addp.4s", 0x4ea0bc00}, s.low, s.high)
	}
	return s.low
}

// AddPairs returns a+b in int16, wrapping.
func (k *Kernel) AddPairs(a V, b Src) V { return k.Binary(Op{"VPADDW", "add.8h", 0x4e608400}, a, b) }
