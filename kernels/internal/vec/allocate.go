package vec

import (
	"fmt"
	"slices"
	"strings"
)

var (
	amd64General = strings.Fields("AX BX CX DX SI DI R8 R9 R10 R11 R12 R13 R14 R15")
	arm64General = strings.Fields("R0 R1 R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 R13 R14 R15 R19 R20 R21 R22 R23 R24 R25")
)

func generalNames(neon bool) []string {
	if neon {
		return arm64General
	}
	return amd64General
}

// withoutUnused drops the instructions whose results nothing uses.
func withoutUnused(code []instruction) []instruction {
	mentions := map[*register]int{}
	for _, in := range code {
		for _, r := range in.registers() {
			mentions[r]++
		}
	}
	kept := slices.DeleteFunc(code, func(in instruction) bool {
		return slices.ContainsFunc(in.registers(), func(r *register) bool { return r.result && mentions[r] == 1 })
	})
	if len(kept) < len(code) {
		return withoutUnused(kept)
	}
	return kept
}

// allocate numbers every register by linear scan.
func allocate(code []instruction, neon bool) {
	all := lifetimes(code)
	vectors := make([]*register, 16)
	if neon {
		vectors = make([]*register, 32)
	}
	general := make([]*register, len(generalNames(neon)))
	for _, r := range all {
		if r.alias != nil {
			continue
		}
		file, kind := general, "general"
		if r.vector {
			file, kind = vectors, "vector"
		}
		r.number = slices.IndexFunc(file, func(held *register) bool {
			return held == nil || held.last <= r.first && held.first < r.first
		})
		if r.number < 0 {
			panic(fmt.Sprintf("out of %s registers at instruction %d: %s", kind, r.first, code[r.first].format))
		}
		file[r.number] = r
	}
}

// lifetimes returns the registers in order of first use.
func lifetimes(code []instruction) (all []*register) {
	for i, in := range code {
		for _, r := range in.registers() {
			if !r.seen {
				r.seen, r.first = true, i
				all = append(all, r)
			}
			r.last = i
		}
	}

	labels := map[Label]int{}
	for i, in := range code {
		if in.label != "" {
			labels[in.label] = i
		}
		// A value from before a loop must survive to the jump back.
		if start, backward := labels[in.jump]; backward {
			for _, r := range all {
				if r.first < start && r.last > start && r.last <= i {
					r.last = i + 1
				}
			}
		}
		// A result that is only copied can be made in its destination.
		if in.move {
			from, to := in.operands[0].(holder).registers()[0], in.operands[1].(holder).registers()[0]
			if from.first == i-1 && from.last == i && to.first < i {
				from.alias = to
			}
		}
	}
	return all
}
