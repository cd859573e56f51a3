package main

import "qeval/kernels/internal/vec"

// AVX-512 looks up 64 points at once, by permuting bytes. Its table has two planes, each with a byte for every point
// that packs half of its coordinates as ranks. Then come 16 levels for each field of a nibble; see Codebook.planes.

// permutedEntries is how many entries one permutation reaches.
const permutedEntries = 128

// indices are sixteen of each row, as low bytes and high bytes. Bits beyond the codebook's size mean nothing.
type indices struct{ low, high vec.V }

func (s *step) indicesOfWords(first, second vec.V) indices {
	pack := vec.Op{AVX2: "VPACKUSWB"}
	return indices{
		s.Binary(pack, s.And(first, s.everyWord(0xff)), s.And(second, s.everyWord(0xff))),
		s.Binary(pack, s.ShiftWords(first, -8), s.ShiftWords(second, -8)),
	}
}

// indicesAt gathers sixteen bytes, whose offsets rise.
func (s *step) indicesAt(offset func(j int) int) indices {
	var bytes vec.V
	for start := offset(0); start <= offset(15); start += 16 {
		v := s.Rearrange(s.load(start), func(j int) int {
			if at := offset(j) - start; at >= 0 && at < 16 {
				return at
			}
			return none
		})
		if start > offset(0) {
			v = s.Or(bytes, v)
		}
		bytes = v
	}
	return indices{low: bytes}
}

// fieldsAt returns bytes of which byte j starts with the bits of v from bit(j) on. Eight such fields lie within eight bytes.
func (s *step) fieldsAt(v vec.V, bit func(j int) int) vec.V {
	start := func(j int) int { return min(8, bit(j&8)/8) }
	near := s.Rearrange(v, func(j int) int { return start(j) + j%8 })
	return s.Binary(vec.Op{AVX2: "VPMULTISHIFTQB"}, s.hold(func(j int) int { return bit(j) - 8*start(j) }), near)
}

// search returns each plane's bytes for two vectors of indices, which share the loads of the table.
// A chain of permutations covers one region, as a byte holds its index until its entries come by.
func (l *lookup) search(both [2]indices) (found [2][2]vec.V) {
	const longestChain = 4
	chain := min(longestChain, l.entries/permutedEntries)
	regions := make([][2][2]vec.V, l.entries/permutedEntries/chain)
	// A link is told by the low byte's top bit, and the high byte's lowest.
	var links [2]vec.V
	for i, index := range both {
		if links[i] = l.And(index.low, l.everyByte(0x80)); chain > 2 {
			links[i] = l.Or(links[i], l.And(index.high, l.everyByte(chain/2-1)))
		}
	}
	for link := range chain {
		wanted := l.everyByte(link%2<<7 | link/2)
		within := [2]vec.Mask{l.Compare("VPCMPEQB", links[0], wanted), l.Compare("VPCMPEQB", links[1], wanted)}
		for r := range regions {
			for plane := range 2 {
				at := l.table.At(plane*l.entries + (r*chain+link)*permutedEntries)
				lower, upper := l.Load(at), l.Load(at.At(l.Bytes))
				for i, index := range both {
					if link == 0 {
						regions[r][i][plane] = l.Copy(index.low)
					}
					l.Emit("VPERMI2B %v, %v, %v, %v", upper, lower, within[i], regions[r][i][plane])
				}
			}
		}
	}
	for apart := 1; apart < len(regions); apart *= 2 {
		for i, index := range both {
			later := l.Compare("VPTESTMB", index.high, l.everyByte(apart*chain/2))
			for r := 0; r < len(regions); r += 2 * apart {
				for plane, v := range regions[r+apart][i] {
					l.Emit("VMOVDQU8 %v, %v, %v", v, later, regions[r][i][plane])
				}
			}
		}
	}
	return regions[0]
}

// ranks returns the packed ranks of 32 points.
func (l *lookup) ranks(firstPoint int) (all []codes) {
	for i, planes := range l.search([2]indices{l.sixteenFrom(firstPoint), l.sixteenFrom(firstPoint + 16)}) {
		at := placesFrom((firstPoint+16*i)*l.dim, l.dim)
		first, second := codes{v: planes[0], at: at}, codes{v: planes[1], at: at.plus(l.dim / 2)}
		if 4*l.dim > l.group {
			// A lane must stay within a group.
			first, second = l.zip(1, first, second)
		}
		all = append(all, first, second)
	}
	return all
}

// permutedPoints is points for AVX-512.
func (l *lookup) permutedPoints(i int) codes {
	if i < len(l.found) {
		return l.found[i]
	}
	levels := make([]vec.V, l.dim/4)
	for field := range levels {
		levels[field] = l.LoadEveryPart(l.table.At(2*l.entries + 16*field))
	}
	for _, packed := range l.ranks(16 * i / l.dim) {
		for high := range 2 {
			nibbles := l.moved(packed.v, 4, 4*high, 0)
			for field, level := range levels {
				l.found = append(l.found, codes{v: l.Shuffle(level, nibbles), at: packed.at.plus(high*len(levels) + field)})
			}
		}
	}
	return l.found[i]
}

// shiftedRanks is shiftedPoints for AVX-512. A one-bit type's code is 8*rank, plus 2 unless it is lowered, and so needs no table of levels.
func (l *lookup) shiftedRanks(shifts vec.V, bit func(point int) int) {
	kept := l.Xor(shifts, l.everyByte(-1))
	for _, packed := range l.ranks(0) {
		raised := l.ifBit(kept, 2, func(j int) int { return bit(packed.at[j] / l.dim) })
		for field := range 4 {
			v := l.ShiftWords(packed.v, 3-2*field)
			l.Into(vec.Op{AVX2: "VPTERNLOGD $0xea,"}, v, l.everyByte(3<<3), raised)
			l.emit(v, packed.at.plus(field))
		}
	}
}
