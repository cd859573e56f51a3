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
	var files [3][32]*register
	for _, r := range lifetimes(code) {
		choices := r.choices(neon)
		free := slices.IndexFunc(choices, func(n int) bool {
			held := files[r.class][n]
			return held == nil || !held.overlaps(r)
		})
		if free < 0 {
			panic(fmt.Sprintf("out of registers of class %d at instruction %d: %s", r.class, r.first, code[r.first].format))
		}
		r.number, files[r.class][choices[free]] = choices[free], r
	}
}

// overlaps reports whether r is still needed when a later register is first used.
func (r *register) overlaps(later *register) bool {
	return r.last > later.first || r.first == later.first
}

// choices lists the numbers that r can take. AVX-512 leaves the first 16 vectors, which are all that AVX2 has, until last.
func (r *register) choices(neon bool) (numbers []int) {
	count := [...]int{general: len(generalNames(neon)), vectors: 16, masks: 7}[r.class]
	if r.class == vectors && (neon || r.wide) {
		count = 32
	}
	for n := range count {
		numbers = append(numbers, n)
	}
	if r.wide {
		slices.Reverse(numbers)
	}
	return numbers
}

// peakVectors is the most vectors that are needed at once.
func peakVectors(code []instruction) (most int) {
	var alive []*register
	for _, r := range lifetimes(code) {
		if r.class == vectors {
			alive = append(slices.DeleteFunc(alive, func(held *register) bool { return !held.overlaps(r) }), r)
			most = max(most, len(alive))
		}
	}
	return most
}

// lifetimes returns the registers in order of first use.
func lifetimes(code []instruction) (all []*register) {
	seen := map[*register]bool{}
	for i, in := range code {
		for _, r := range in.registers() {
			if !seen[r] {
				seen[r], r.first = true, i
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
			from, to := in.registers()[0], in.registers()[1]
			if from.first == i-1 && from.last == i && to.first < i && from != to {
				from.alias = to
			}
		}
	}
	return slices.DeleteFunc(all, func(r *register) bool { return r.alias != nil })
}
