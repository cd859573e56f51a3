// Package vec writes SIMD kernels once and emits them as Go assembly for AVX2, AVX-512 and NEON.
//
// A kernel's body calls operations on virtual registers, each of which is one or a few
// instructions. Nothing is spilled: a body that needs too many registers fails to generate.
// Vectors hold Lanes 32-bit values, so a body steps by k.Bytes and never assumes a width.
package vec

import (
	"fmt"
	"strings"
)

// Kernel collects the instructions of one function for one instruction set.
type Kernel struct {
	// NEON is true on arm64, and false on amd64.
	NEON bool
	// Extended marks the variant, chosen at run time, with the optional instructions: arm64's dot product, or AVX-512.
	Extended bool
	// Wide is true where the vectors are AVX-512's.
	Wide bool
	// Lanes and Bytes are the size of a vector.
	Lanes, Bytes int

	code, prologue []instruction
	masks          map[uint64]Mask
	parameters     map[string]int
	pool           *pool
	usesPool       bool
	frame          int
	labels         int
}

type instruction struct {
	format   string
	operands []any
	// label is set on a jump's target, jump on the jump.
	label, jump Label
	// move marks a copy from operands[0] to operands[1], which the allocator may remove.
	move bool
}

func (in instruction) registers() (used []*register) {
	for _, operand := range in.operands {
		if h, ok := operand.(holder); ok {
			for _, r := range h.registers() {
				used = append(used, r.resolve())
			}
		}
	}
	return used
}

// Emit appends one instruction. Each operand is printed with %v once registers are chosen.
// A result may share a register with a source that this instruction is the last to use.
func (k *Kernel) Emit(format string, operands ...any) {
	k.code = append(k.code, instruction{format: format, operands: operands})
}

// Word emits a NEON instruction that Go's assembler lacks. The registers, at most three,
// are the destination and the sources in Arm's order, and go at bits 0, 5 and 16.
func (k *Kernel) Word(name string, opcode uint32, registers ...V) {
	k.Emit("%v", word{name, opcode, registers})
}

// Pick returns the argument for this architecture.
func Pick[T any](k *Kernel, amd64, arm64 T) T {
	if k.NEON {
		return arm64
	}
	return amd64
}

// Vector returns a fresh vector register, with no value yet.
func (k *Kernel) Vector() V { return V{&register{class: vectors, neon: k.NEON, wide: k.Wide}} }

func (k *Kernel) result() V {
	v := k.Vector()
	v.result = true
	return v
}

// Register returns a fresh general register, with no value yet.
func (k *Kernel) Register() R { return R{&register{neon: k.NEON}} }

// Arg loads a parameter: an int, a pointer, or the address of a slice's first element.
func (k *Kernel) Arg(name string) R {
	if _, isSlice := k.parameters[name+"_base"]; isSlice {
		name += "_base"
	}
	r := k.Register()
	k.Emit(Pick(k, "MOVQ", "MOVD")+" %v, %v", k.parameter(name), r)
	return r
}

// Len loads the length of a slice parameter.
func (k *Kernel) Len(name string) R { return k.Arg(name + "_len") }

// FloatArg loads a float32 parameter into every lane.
func (k *Kernel) FloatArg(name string) V {
	v := k.Vector()
	k.Emit(Pick(k, "VMOVSS", "FMOVS")+" %v, %v", k.parameter(name), v.Low())
	return k.Splat(v)
}

func (k *Kernel) parameter(name string) string {
	offset, ok := k.parameters[name]
	if !ok {
		panic("no parameter " + name)
	}
	return fmt.Sprintf("%s+%d(FP)", name, offset)
}

// Stack reserves scratch memory in the function's frame.
func (k *Kernel) Stack(bytes int) Mem {
	// On arm64 the frame starts with the saved link register.
	m := Mem{symbol: Pick(k, "%d(SP)", "%d(RSP)"), offset: k.frame + Pick(k, 0, 16)}
	k.frame += (bytes + 31) &^ 31
	return m
}

// AlignedStack returns the address of scratch memory at the start of a cache line. The frame is aligned to only 8 bytes,
// and a store that spans two lines is slow to read back.
func (k *Kernel) AlignedStack(bytes int) R {
	r := k.Address(k.Stack(bytes + 64).At(63))
	k.Emit(Pick(k, "ANDQ $-64, %v", "AND $-64, %v"), r)
	return r
}

// text allocates registers and returns the assembly.
func (k *Kernel) text() string {
	if k.NEON {
		k.Emit("RET")
	} else {
		k.Emit("VZEROUPPER")
		k.Emit("RET")
	}
	if k.code = withoutUnused(append(k.prologue, k.code...)); k.Wide {
		k.code = hoistConstants(k.code, 32-peakVectors(k.code))
	}
	allocate(k.code, k.NEON)

	var out strings.Builder
	if k.NEON && k.usesPool {
		fmt.Fprintf(&out, "\tMOVD $%s(SB), %s\n", poolSymbol, poolRegister)
	}
	for _, in := range k.code {
		switch {
		case in.label != "":
			fmt.Fprintf(&out, "%s:\n", in.label)
		case !in.move || fmt.Sprint(in.operands[0]) != fmt.Sprint(in.operands[1]):
			fmt.Fprintf(&out, "\t"+in.format+"\n", in.operands...)
		}
	}
	return out.String()
}
