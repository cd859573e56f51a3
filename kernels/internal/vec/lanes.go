package vec

import "strconv"

// Op is one instruction on each architecture: AVX2's mnemonic, which serves AVX-512 too, and NEON's name and opcode.
type Op struct {
	AVX2, NEON string
	Opcode     uint32
}

// Binary returns op(a, b).
func (k *Kernel) Binary(op Op, a V, b Src) V {
	v := k.result()
	k.Into(op, v, a, b)
	return v
}

// Into emits op with a given destination, for instructions that also read it.
func (k *Kernel) Into(op Op, dst, a V, b Src) {
	if k.NEON {
		k.Word(op.NEON, op.Opcode, dst, a, k.Load(b))
	} else {
		k.Emit(k.x86(op.AVX2)+" %v, %v, %v", k.operand(b), a, dst)
	}
}

// Unary returns op(a).
func (k *Kernel) Unary(op Op, a Src) V {
	v := k.result()
	if k.NEON {
		k.Word(op.NEON, op.Opcode, v, k.Load(a))
	} else {
		k.Emit(k.x86(op.AVX2)+" %v, %v", k.operand(a), v)
	}
	return v
}

// Add returns a+b in float32. Like Sub, Mul, Div and Sqrt, it rounds the same everywhere.
func (k *Kernel) Add(a V, b Src) V { return k.Binary(Op{"VADDPS", "fadd", 0x4e20d400}, a, b) }

// Sub returns a-b.
func (k *Kernel) Sub(a V, b Src) V { return k.Binary(Op{"VSUBPS", "fsub", 0x4ea0d400}, a, b) }

// Mul returns a*b.
func (k *Kernel) Mul(a V, b Src) V { return k.Binary(Op{"VMULPS", "fmul", 0x6e20dc00}, a, b) }

// Div returns a/b.
func (k *Kernel) Div(a V, b Src) V { return k.Binary(Op{"VDIVPS", "fdiv", 0x6e20fc00}, a, b) }

// Min returns the smaller. If either is NaN, or both are zeros, AVX2 returns b,
// and NEON the NaN or the negative zero.
func (k *Kernel) Min(a V, b Src) V { return k.Binary(Op{"VMINPS", "fmin", 0x4ea0f400}, a, b) }

// Max returns the larger, with the same caveat as Min.
func (k *Kernel) Max(a V, b Src) V { return k.Binary(Op{"VMAXPS", "fmax", 0x4e20f400}, a, b) }

// MulAdd adds a*b to sum in place, with one rounding.
func (k *Kernel) MulAdd(sum, a V, b Src) { k.Into(Op{"VFMADD231PS", "fmla", 0x4e20cc00}, sum, a, b) }

// MulAddEach adds to each sum its vector times the float at m.
func (k *Kernel) MulAddEach(sums, vectors []V, m Mem) {
	if k.Wide && len(sums) == 1 {
		k.Emit("VFMADD231PS.BCST %v, %v, %v", m, vectors[0], sums[0])
		return
	}
	x := k.Broadcast(m)
	for i, sum := range sums {
		k.MulAdd(sum, x, vectors[i])
	}
}

// MulSub takes a*b from sum in place, with one rounding.
func (k *Kernel) MulSub(sum, a V, b Src) { k.Into(Op{"VFNMADD231PS", "fmls", 0x4ea0cc00}, sum, a, b) }

// Horner returns p*x+c, with one rounding. It uses p up.
func (k *Kernel) Horner(p, x V, c Src) V {
	if k.NEON {
		sum := k.Copy(c)
		k.MulAdd(sum, p, x)
		return sum
	}
	k.Emit("VFMADD213PS %v, %v, %v", k.operand(c), x, p)
	return p
}

// Sqrt returns the square root.
func (k *Kernel) Sqrt(a Src) V { return k.Unary(Op{"VSQRTPS", "fsqrt", 0x6ea1f800}, a) }

// Abs clears the sign.
func (k *Kernel) Abs(a V) V {
	if k.NEON {
		return k.Unary(Op{"", "fabs", 0x4ea0f800}, a)
	}
	return k.And(a, k.Bits(0x7fffffff))
}

// Round returns the nearest whole float, ties to even.
func (k *Kernel) Round(a Src) V { return k.Unary(Op{"VROUNDPS $8,", "frintn", 0x4e218800}, a) }

// ToInt converts to the nearest int32, ties to even. Out of range, the architectures differ.
func (k *Kernel) ToInt(a Src) V { return k.Unary(Op{"VCVTPS2DQ", "fcvtns", 0x4e21a800}, a) }

// TruncToInt converts to int32 toward zero. Out of range, the architectures differ.
func (k *Kernel) TruncToInt(a Src) V { return k.Unary(Op{"VCVTTPS2DQ", "fcvtzs", 0x4ea1b800}, a) }

// ToFloat converts from int32.
func (k *Kernel) ToFloat(a Src) V { return k.Unary(Op{"VCVTDQ2PS", "scvtf", 0x4e21d800}, a) }

// Greater returns a mask: all ones in the lanes where a > b.
func (k *Kernel) Greater(a V, b Src) V {
	return k.comparison(Op{"VCMPPS $30,", "fcmgt", 0x6ea0e400}, "D", a, b)
}

// Select returns yes in the lanes where mask is all ones, and no in the others.
func (k *Kernel) Select(mask V, yes Src, no V) V {
	if k.NEON {
		chosen := k.Copy(mask)
		k.Word("bsl", 0x6e601c00, chosen, k.Load(yes), no)
		return chosen
	}
	if k.Wide {
		chosen := k.Copy(mask)
		k.Into(Op{AVX2: "VPTERNLOGD $0xac,"}, chosen, no, yes)
		return chosen
	}
	v := k.Vector()
	k.Emit("VBLENDVPS %v, %v, %v, %v", mask, yes, no, v)
	return v
}

// And returns a&b.
func (k *Kernel) And(a V, b Src) V { return k.Binary(Op{"VPAND", "and", 0x4e201c00}, a, b) }

// Or returns a|b.
func (k *Kernel) Or(a V, b Src) V { return k.Binary(Op{"VPOR", "orr", 0x4ea01c00}, a, b) }

// Xor returns a^b.
func (k *Kernel) Xor(a V, b Src) V { return k.Binary(Op{"VPXOR", "eor", 0x6e201c00}, a, b) }

// AddInt returns a+b in int32, wrapping.
func (k *Kernel) AddInt(a V, b Src) V { return k.Binary(Op{"VPADDD", "add.4s", 0x4ea08400}, a, b) }

// SubInt returns a-b in int32, wrapping.
func (k *Kernel) SubInt(a V, b Src) V { return k.Binary(Op{"VPSUBD", "sub.4s", 0x6ea08400}, a, b) }

// MinInt returns the smaller int32.
func (k *Kernel) MinInt(a V, b Src) V { return k.Binary(Op{"VPMINSD", "smin.4s", 0x4ea06c00}, a, b) }

// MaxInt returns the larger int32.
func (k *Kernel) MaxInt(a V, b Src) V { return k.Binary(Op{"VPMAXSD", "smax.4s", 0x4ea06400}, a, b) }

// ShiftLeft shifts each 32-bit lane by 1 to 31 bits.
func (k *Kernel) ShiftLeft(a V, bits int) V {
	return k.Shift(Op{"VPSLLD", "shl.4s", 0x4f005400 | uint32(32+bits)<<16}, a, bits)
}

// ShiftRight shifts each 32-bit lane by 1 to 31 bits, bringing in zeros.
func (k *Kernel) ShiftRight(a V, bits int) V {
	return k.Shift(Op{"VPSRLD", "ushr.4s", 0x6f000400 | uint32(64-bits)<<16}, a, bits)
}

// Shift emits a shift by a constant, which the NEON opcode must already hold.
func (k *Kernel) Shift(op Op, a V, bits int) V {
	count := " $" + strconv.Itoa(bits) + ","
	return k.Unary(Op{op.AVX2 + count, op.NEON + count, op.Opcode}, a)
}
