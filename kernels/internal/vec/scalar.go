package vec

import "fmt"

// Label names a place to jump to.
type Label string

// Label returns a new label, to be put in place with Mark.
func (k *Kernel) Label() Label {
	k.labels++
	if k.Extended {
		return Label(fmt.Sprintf("x%d", k.labels))
	}
	return Label(fmt.Sprintf("l%d", k.labels))
}

// Mark puts a label at the next instruction.
func (k *Kernel) Mark(l Label) { k.code = append(k.code, instruction{label: l}) }

// branch emits a jump instruction, whose target follows the operands.
// A value that is carried round a loop must be set before the loop.
func (k *Kernel) branch(format string, target Label, operands ...any) {
	k.code = append(k.code, instruction{format: format + " " + string(target), operands: operands, jump: target})
}

// Jump always jumps.
func (k *Kernel) Jump(target Label) { k.branch("JMP", target) }

// JumpIfBelow jumps if r < limit, signed.
func (k *Kernel) JumpIfBelow(r R, limit int, target Label) {
	k.Emit(Pick(k, "CMPQ %[1]v, $%[2]v", "CMP $%[2]v, %[1]v"), r, limit)
	k.branch(Pick(k, "JLT", "BLT"), target)
}

// Loop runs body and takes step from count, for as long as count is at least step.
// What is left stays in count, for another Loop with a smaller step.
func (k *Kernel) Loop(count R, step int, body func()) {
	top, end := k.Label(), k.Label()
	k.JumpIfBelow(count, step, end)
	k.Mark(top)
	body()
	k.Advance(count, -step)
	k.JumpIfAtLeast(count, step, top)
	k.Mark(end)
}

// Repeat runs body count times, which must be at least once, and uses count up.
func (k *Kernel) Repeat(count R, body func()) {
	top := k.Label()
	k.Mark(top)
	body()
	k.Emit(Pick(k, "DECQ %v", "SUBS $1, %v"), count)
	k.branch(Pick(k, "JNE", "BNE"), top)
}

// Int returns a register holding n.
func (k *Kernel) Int(n int) R {
	r := k.Register()
	k.Emit(Pick(k, "MOVQ", "MOVD")+" $%v, %v", n, r)
	return r
}

// Clone returns a copy of r.
func (k *Kernel) Clone(r R) R { return k.Address(r.At(0)) }

// Address returns a register holding the address m.
func (k *Kernel) Address(m Mem) R {
	r := k.Register()
	k.Emit(Pick(k, "LEAQ %v, %v", "MOVD $%v, %v"), m, r)
	return r
}

// Advance adds n to r.
func (k *Kernel) Advance(r R, n int) { k.Emit(Pick(k, "ADDQ", "ADD")+" $%v, %v", n, r) }

// AdvanceBy adds by to r.
func (k *Kernel) AdvanceBy(r, by R) { k.Emit(Pick(k, "ADDQ", "ADD")+" %v, %v", by, r) }

// Shifted returns r<<bits.
func (k *Kernel) Shifted(r R, bits int) R {
	shifted := k.Clone(r)
	k.Emit(Pick(k, "SHLQ", "LSL")+" $%v, %v", bits, shifted)
	return shifted
}

// Prefetch asks for the cache line at m. On arm64 the offset must be a multiple of 8.
func (k *Kernel) Prefetch(m Mem) { k.Emit(Pick(k, "PREFETCHT0 %v", "PRFM %v, PLDL1KEEP"), m) }

// Assign copies src to dst.
func (k *Kernel) Assign(dst, src R) { k.Emit(Pick(k, "MOVQ", "MOVD")+" %v, %v", src, dst) }

// FromRegister returns a vector whose first 64 bits are r's.
func (k *Kernel) FromRegister(r R) V {
	v := k.Vector()
	k.Emit(Pick(k, "VMOVQ", "FMOVD")+" %v, %v", r, v.Low())
	return v
}

// StoreInt writes all 64 bits of r.
func (k *Kernel) StoreInt(m Mem, r R) { k.Emit(Pick(k, "MOVQ", "MOVD")+" %v, %v", r, m) }

// JumpIfAtLeast jumps if r >= limit, signed.
func (k *Kernel) JumpIfAtLeast(r R, limit int, target Label) {
	k.Emit(Pick(k, "CMPQ %[1]v, $%[2]v", "CMP $%[2]v, %[1]v"), r, limit)
	k.branch(Pick(k, "JGE", "BGE"), target)
}
