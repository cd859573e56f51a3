package main

import "qeval/kernels/internal/vec"

// A lookup reads a step's points of dim weights from the codebook, in the order that suits the sink.
type lookup struct {
	*step
	dim int
	// mixed puts eight weights of each of two groups in a vector, so that more products share their scales.
	mixed bool
	// indexAt finds the index, of indexSize bytes, of the point that is looked up in some turn.
	indexAt   func(part, turn int) vec.Mem
	indexSize int
	loaded    [2]vec.R

	// AVX-512 takes its indices from sixteenFrom instead, and keeps what it has found.
	sixteenFrom func(point int) indices
	found       []codes
}

// weight returns the n-th weight in the order of the lookups.
func (l *lookup) weight(n int) int {
	if !l.mixed {
		return n
	}
	within := n % (2 * l.group)
	return n - within + within/8%2*l.group + within/16*8 + n%8
}

// point returns the point that is looked up in a turn.
func (l *lookup) point(turn int) int { return l.weight(turn*l.dim) / l.dim }

// byteIndices reads indices where they are, four neighbours at a time.
func (s *step) byteIndices(dim int, offset func(point int) int) *lookup {
	return &lookup{
		step: s, dim: dim, indexSize: 1,
		indexAt:     func(part, point int) vec.Mem { return s.rows[part].At(offset(point)) },
		sixteenFrom: func(point int) indices { return s.indicesAt(func(j int) int { return offset(point + j) }) },
	}
}

// wordIndices passes indices through the stack. words makes those of eight turns, from first on.
// They take a while to come back, so a fragment then pauses, as soon as it holds few registers.
func (s *step) wordIndices(dim int, words func(l *lookup, first int) vec.V) *lookup {
	if s.Wide {
		l := &lookup{step: s, dim: dim}
		var all []vec.V
		for first := 0; first < s.weights/dim; first += 8 {
			all = append(all, words(l, first))
		}
		l.sixteenFrom = func(point int) indices { return s.indicesOfWords(all[point/8], all[point/8+1]) }
		return l
	}
	stack := s.Stack(s.weights / dim * 2 * s.Parts())
	l := &lookup{step: s, dim: dim, mixed: s.anyOrder, indexSize: 2}
	l.indexAt = func(part, turn int) vec.Mem { return stack.At(turn/8*s.Bytes + 16*part + turn%8*2) }
	for first := 0; first < s.weights/dim; first += 8 {
		s.Store(l.indexAt(0, first), words(l, first))
	}
	return l
}

// splitIndices joins a byte for each point, from offset on, with n more bits of high.
func (s *step) splitIndices(dim, offset int, high vec.V, n int, bit func(point int) int) *lookup {
	if s.Wide {
		return &lookup{step: s, dim: dim, sixteenFrom: func(point int) indices {
			return indices{s.load(offset + point), s.fieldsAt(high, func(j int) int { return bit(point + j) })}
		}}
	}
	var low vec.V
	return s.wordIndices(dim, func(l *lookup, first int) vec.V {
		if first%16 == 0 {
			low = s.load(offset + first)
		}
		bytes := s.Rearrange(low, func(j int) int { return []int{l.point(first+j/2) % 16, none}[j%2] })
		return s.Or(bytes, s.raisedFields(high, n, func(j int) int { return bit(l.point(first + j)) }))
	})
}

// points looks up the i-th sixteen weights. Plain loads beat the gather instructions, and as loads are what limits a lookup,
// one serves several indices.
func (l *lookup) points(i int) (c codes) {
	if l.Wide {
		return l.permutedPoints(i)
	}
	const perLoad = 4
	for j := range c.at {
		c.at[j] = l.weight(16*i + j)
	}
	c.v = l.LoadItems(l.dim, func(part, item int) vec.Mem {
		turn := 16/l.dim*i + item
		if turn%perLoad == 0 {
			l.loaded[part] = l.LoadUnsigned(l.indexAt(part, turn), perLoad*l.indexSize)
		}
		return l.Indexed(l.table, l.NextField(l.loaded[part], l.indexSize, turn%perLoad, turn%perLoad == perLoad-1), l.dim)
	})
	return c
}

// signedPoints emits the step's points. signs holds a bit for each weight, 128 to a vector.
func (l *lookup) signedPoints(signs []vec.V) {
	for i := range 16 {
		c := l.points(i)
		c.negate = l.negation(signs[i/8], func(j int) int { return c.at[j] % 128 })
		l.give(c)
	}
}

// negation returns what negates byte j if bit(j) of signs is set. In AVX2 that must be bit j%8 of some byte.
func (s *step) negation(signs vec.V, bit func(j int) int) func(vec.V) vec.V {
	var factors vec.V
	if s.NEON {
		factors = s.Or(s.ifBit(signs, -1, bit), s.everyByte(1))
	} else {
		spread, bits := s.rearrangeOnce(signs, func(j int) int { return bit(j) / 8 }), s.hold(func(j int) int { return 1 << (bit(j) % 8) })
		if s.Wide {
			negative := s.Compare("VPTESTMB", spread, bits)
			return func(v vec.V) vec.V { return s.NegateBytes(v, negative) }
		}
		// The bit, if set, carries into the sign; no sum is zero.
		factors = s.AddBytes(s.And(spread, bits), s.hold(func(j int) int { return max(1, 0x80-1<<(j%8)) }))
	}
	return func(v vec.V) vec.V { return s.SignBytes(v, factors) }
}

// shiftedPoints emits the step's points, lowered where their bit of shifts is set.
func (l *lookup) shiftedPoints(shifts vec.V, bit func(point int) int) {
	if l.Wide {
		l.shiftedRanks(shifts, bit)
		return
	}
	for half := range 2 {
		lowered := l.ifBit(shifts, -2, func(j int) int { return bit(16*half + j) })
		for i := range 8 {
			c := l.points(8*half + i)
			l.emit(l.AddBytes(c.v, l.Rearrange(lowered, func(j int) int { return c.at[j] % 128 / 8 })), c.at)
		}
	}
}
