package vec

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// narrowVariant is where a function's AVX2 code starts.
const narrowVariant = "narrow"

// evexNames has the AVX-512 names of the instructions whose names differ.
var evexNames = map[string]string{
	"VPAND": "VPANDD", "VPANDN": "VPANDND", "VPOR": "VPORD", "VPXOR": "VPXORD", "VMOVDQU": "VMOVUPS",
	"VROUNDPS $8,": "VRNDSCALEPS $8,", "VBROADCASTI128": "VBROADCASTI32X4", "VINSERTI128": "VINSERTI32X4", "VEXTRACTI128": "VEXTRACTI32X4",
}

func (k *Kernel) x86(name string) string {
	if k.Wide {
		return cmp.Or(evexNames[name], name)
	}
	return name
}

func (k *Kernel) setWide(wide bool) {
	if k.Wide, k.Lanes = wide, Pick(k, 8, 4); wide {
		k.Lanes = 16
	}
	k.Bytes = 4 * k.Lanes
}

// Narrow emits body in AVX2 where the kernel is in AVX-512. The two share no vectors.
func (k *Kernel) Narrow(body func()) {
	defer k.setWide(k.Wide)
	k.setWide(false)
	body()
}

// Widest emits body at the kernel's own width, inside Narrow too.
func (k *Kernel) Widest(body func()) {
	defer k.setWide(k.Wide)
	k.setWide(k.Extended && !k.NEON)
	body()
}

// NeedMultiple leaves AVX-512, and starts the function again in AVX2, unless a power of two divides count.
// Nothing may have been stored before it.
func (k *Kernel) NeedMultiple(count R, unit int) {
	if k.Wide {
		k.Emit("TESTQ $%v, %v", unit-1, count)
		k.branch("JNE", narrowVariant)
	}
}

// Mask is one of AVX-512's mask registers.
type Mask struct{ *register }

func (m Mask) String() string { return "K" + string(rune('1'+m.resolve().number)) }

// ConstantMask returns a mask that is set at the function's start, while there is a register to keep it in.
func (k *Kernel) ConstantMask(bits uint64) Mask {
	const mostKept = 4
	if m, ok := k.masks[bits]; ok {
		return m
	}
	m := Mask{&register{class: masks}}
	load := instruction{format: "KMOVQ %v, %v", operands: []any{k.Table(binary.LittleEndian.AppendUint64(nil, bits)), m}}
	if len(k.masks) < mostKept {
		k.masks[bits], k.prologue = m, append(k.prologue, load)
	} else {
		k.code = append(k.code, load)
	}
	return m
}

// NegateBytes returns a, negated in the bytes of the mask.
func (k *Kernel) NegateBytes(a V, where Mask) V {
	v := k.Copy(a)
	k.Emit("VPSUBB %v, %v, %v, %v", v, k.Constant(k.Bits(0)), where, v)
	return v
}

// Compare returns the mask that an AVX-512 instruction makes of a and b.
func (k *Kernel) Compare(name string, a V, b Src) Mask {
	m := Mask{&register{class: masks, result: true}}
	k.Emit(name+" %v, %v, %v", k.operand(b), a, m)
	return m
}

// comparison returns all ones in the items, of the size that the letter names, where op holds.
func (k *Kernel) comparison(op Op, size string, a V, b Src) V {
	if !k.Wide {
		return k.Binary(op, a, b)
	}
	m, v := k.Compare(op.AVX2, a, b), k.result()
	k.Emit("VPMOVM2"+size+" %v, %v", m, v)
	return v
}

// operand readies an instruction's last source. AVX-512 takes constants from registers: the linker does not align them
// to cache lines, and each load of a whole one might span two.
func (k *Kernel) operand(s Src) Src {
	if m, ok := s.(Mem); ok && k.Wide && m.everyPart {
		return k.Constant(m)
	}
	return s
}

// Constant is Load for a constant that will not be changed.
func (k *Kernel) Constant(m Mem) V {
	v := k.Load(m)
	if k.Wide && m.everyPart {
		v.constant = &m
	}
	return v
}

// hoistConstants loads the most used constants once, at the start, into the registers that are never needed.
func hoistConstants(code []instruction, spare int) []instruction {
	loads := map[int][]*register{}
	for _, in := range code {
		if r := in.loadedConstant(); r != nil {
			loads[r.constant.offset] = append(loads[r.constant.offset], r)
		}
	}
	offsets := slices.SortedFunc(maps.Keys(loads), func(a, b int) int { return cmp.Or(len(loads[b])-len(loads[a]), a-b) })
	offsets = offsets[:min(max(0, spare), len(offsets))]
	var first, rest []instruction
	for _, in := range code {
		switch r := in.loadedConstant(); {
		case r == nil || !slices.Contains(offsets, r.constant.offset):
			rest = append(rest, in)
		case r == loads[r.constant.offset][0]:
			first = append(first, in)
		default:
			r.alias = loads[r.constant.offset][0]
		}
	}
	return append(first, rest...)
}

func (in instruction) loadedConstant() *register {
	if used := in.registers(); len(used) == 1 && used[0].constant != nil && in.operands[0] == *used[0].constant {
		return used[0]
	}
	return nil
}
