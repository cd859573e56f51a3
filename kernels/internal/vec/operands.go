package vec

import (
	"fmt"
	"math"
	"strings"
)

type class int

const (
	general class = iota
	vectors
	masks
)

type register struct {
	class      class
	neon, wide bool
	// constant is what it holds, if that never changes.
	constant *Mem
	// first and last are the instructions between which it is live.
	first, last int
	number      int
	// result marks a register that one instruction makes, and does nothing else.
	result bool
	// alias is the register that this one was merged into.
	alias *register
}

func (r *register) resolve() *register {
	for r.alias != nil {
		r = r.alias
	}
	return r
}

// holder is an operand that mentions registers.
type holder interface{ registers() []*register }

// V is a vector register.
type V struct{ *register }

// R is a general register.
type R struct{ *register }

func (r *register) registers() []*register { return []*register{r} }

func (v V) String() string {
	if v.neon {
		return fmt.Sprintf("V%d", v.resolve().number)
	}
	if v.wide {
		return fmt.Sprintf("Z%d", v.resolve().number)
	}
	return v.Half().String()
}

// Half spells the register as Y3: on AVX-512, its first half.
func (v V) Half() View { return View{v.register, "Y%d"} }

func (r R) String() string { return generalNames(r.neon)[r.resolve().number] }

// View is a vector register under another spelling.
type View struct {
	*register
	format string
}

func (v View) String() string { return fmt.Sprintf(v.format, v.resolve().number) }

// Low spells the register as X3 on amd64 and F3 on arm64.
func (v V) Low() View {
	if v.neon {
		return View{v.register, "F%d"}
	}
	return View{v.register, "X%d"}
}

// As spells a NEON register with an arrangement, such as V3.S4 or V3.S[0].
func (v V) As(arrangement string) View { return View{v.register, "V%d." + arrangement} }

// Src is a V or a Mem. On amd64 a Mem as an operation's last source costs no register.
type Src interface{ source() }

func (V) source()   {}
func (Mem) source() {}

// Mem is an address, which needs no alignment.
type Mem struct {
	base, index R
	scale       int
	offset      int
	// symbol formats the offset of an address that has no base.
	symbol string
	// everyPart marks a constant that repeats every 16 bytes.
	everyPart bool
}

// At is the address r+offset.
func (r R) At(offset int) Mem { return Mem{base: r, offset: offset} }

// At is the address m+offset.
func (m Mem) At(offset int) Mem {
	m.offset += offset
	return m
}

// Indexed is the address base + index*scale, for a scale of 1, 2, 4 or 8.
// Use it before base or index changes.
func (k *Kernel) Indexed(base, index R, scale int) Mem {
	if !k.NEON {
		return Mem{base: base, index: index, scale: scale}
	}
	r := k.Register()
	k.Emit("ADD %v<<%v, %v, %v", index, math.Ilogb(float64(scale)), base, r)
	return r.At(0)
}

func (m Mem) registers() (used []*register) {
	for _, r := range []R{m.base, m.index} {
		if r.register != nil {
			used = append(used, r.register)
		}
	}
	return used
}

func (m Mem) String() string {
	switch {
	case m.symbol != "":
		return fmt.Sprintf(m.symbol, m.offset)
	case m.index.register != nil:
		return fmt.Sprintf("%d(%v)(%v*%d)", m.offset, m.base, m.index, m.scale)
	}
	return fmt.Sprintf("%d(%v)", m.offset, m.base)
}

type word struct {
	name     string
	opcode   uint32
	operands []V
}

func (w word) registers() (used []*register) {
	for _, v := range w.operands {
		used = append(used, v.register)
	}
	return used
}

func (w word) String() string {
	opcode, names := w.opcode, make([]string, len(w.operands))
	for i, v := range w.operands {
		opcode |= uint32(v.resolve().number) << []int{0, 5, 16}[i]
		names[i] = v.String()
	}
	return fmt.Sprintf("WORD $0x%08x // %s %s", opcode, w.name, strings.Join(names, ", "))
}

const (
	poolSymbol   = "constants<>"
	poolRegister = "R26"
)

// pool holds one file's constants, each once.
type pool struct {
	data    []byte
	offsets map[string]int
}

// Table returns the address of constant bytes.
func (k *Kernel) Table(data []byte) Mem {
	k.usesPool = true
	offset, ok := k.pool.offsets[string(data)]
	if !ok {
		offset = len(k.pool.data)
		k.pool.offsets[string(data)] = offset
		k.pool.data = append(k.pool.data, data...)
		k.pool.data = append(k.pool.data, make([]byte, -len(data)&Pick(k, 31, 15))...)
	}
	return Mem{symbol: Pick(k, poolSymbol+"+%d(SB)", "%d("+poolRegister+")"), offset: offset}
}

// Bits returns a constant vector with the same 32 bits in every lane.
func (k *Kernel) Bits(bits uint32) Mem {
	return k.EveryPart(func(j int) int { return int(bits >> (j % 4 * 8)) })
}

// Const returns a constant vector with x in every lane.
func (k *Kernel) Const(x float32) Mem { return k.Bits(math.Float32bits(x)) }
