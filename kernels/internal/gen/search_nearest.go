package main

import "qeval/kernels/internal/vec"

// nearestShape is a kind of codebook: so many coordinates, each with one of so many levels.
type nearestShape struct{ dim, levels int }

const (
	// A table's entry holds the costs of 32 groups.
	nearestEntry   = 128
	nearestKeyBits = 13
	// Offsets in a search.bookHeader.
	bookCentred = 16
	bookCentre  = bookCentred + 4*8
	bookReach   = bookCentre + 4
)

// radix is the number of values that a quarter of a point can take.
func (s nearestShape) radix() int {
	if s.dim == 8 {
		return s.levels * s.levels
	}
	return s.levels
}

func (s nearestShape) body(k *vec.Kernel) {
	radix, vectors := s.radix(), nearestEntry/k.Bytes
	keys, sums, x, scales, book := k.Arg("keys"), k.Arg("sums"), k.Arg("x"), k.Arg("scales"), k.Arg("book")
	// The table has the costs of the last two quarters, then of the first two together.
	table := k.AlignedStack((radix*radix + 2*radix) * nearestEntry)

	eachVector := func(body func(x, entry, other vec.R), other vec.R) {
		pointers := []vec.R{k.Clone(x), k.Clone(table), k.Clone(other)}
		k.Repeat(k.Int(vectors), func() {
			body(pointers[0], pointers[1], pointers[2])
			for _, p := range pointers {
				k.Advance(p, k.Bytes)
			}
		})
	}
	overGroups(k, vectors, []vec.R{keys, x, scales}, func() {
		eachVector(func(x, entry, scale vec.R) { s.tabulate(k, entry, x, book, k.Mul(k.FloatArg("stretch"), scale.At(0))) }, scales)
		for i, least := range s.scan(k, table, vectors) {
			k.Store(keys.At(i*k.Bytes), k.And(least, k.Bits(1<<nearestKeyBits-1)))
		}
		eachVector(func(x, _, key vec.R) {
			s.addSums(k, sums, x, book, k.ToFloat(key.At(0)))
			k.Advance(sums, k.Bytes)
		}, keys)
	})
}

// tabulate fills one vector of each entry of the table.
func (s nearestShape) tabulate(k *vec.Kernel, table, x, book vec.R, scale vec.V) {
	centre, bound := k.Mul(k.Broadcast(book.At(bookCentre)), scale), k.Load(k.Const(1e-20))
	twiceFrom := func(j int) vec.V {
		d := k.Sub(centre, x.At(j*searchRow))
		return k.Add(d, d)
	}
	reach := k.Broadcast(book.At(bookReach))
	span := k.Mul(reach, k.Abs(scale))
	for j := range s.dim {
		k.MulAdd(bound, k.Add(k.Abs(twiceFrom(j)), span), x.At(searchTile+j*searchRow))
	}
	unit := k.Div(k.Load(k.Const(1<<(31-nearestKeyBits)-16)), k.Mul(bound, reach))

	costs := func(j int) (byLevel []vec.V) {
		w := k.Mul(unit, x.At(searchTile+j*searchRow))
		linear := k.Mul(w, twiceFrom(j))
		square, place := k.Mul(w, scale), 1
		for range j {
			place *= s.levels
		}
		for l := range s.levels {
			level := k.Broadcast(book.At(bookCentred + 4*l))
			cost := k.ToInt(k.Mul(k.Horner(k.Copy(square), level, linear), level))
			byLevel = append(byLevel, k.AddInt(k.ShiftLeft(cost, nearestKeyBits), k.Bits(uint32(l*place))))
		}
		return byLevel
	}
	quarter := func(q int, emit func(digit int, cost vec.V)) {
		if s.dim == 4 {
			for digit, cost := range costs(q) {
				emit(digit, cost)
			}
			return
		}
		firsts := costs(2 * q)
		for high, second := range costs(2*q + 1) {
			for low, first := range firsts {
				emit(high*s.levels+low, k.AddInt(first, second))
			}
		}
	}
	radix := s.radix()
	store := func(first int) func(int, vec.V) {
		return func(digit int, cost vec.V) { k.Store(table.At((first+digit)*nearestEntry), cost) }
	}
	quarter(2, store(0))
	quarter(3, store(radix))
	// The second quarter waits in the entries that it is the last to be needed for.
	quarter(1, store(2*radix+radix*(radix-1)))
	var firsts []vec.V
	quarter(0, func(_ int, cost vec.V) { firsts = append(firsts, cost) })
	for high := range radix {
		second := k.Load(table.At((2*radix + radix*(radix-1) + high) * nearestEntry))
		for low, first := range firsts {
			store(2*radix+high*radix)(low, k.AddInt(first, second))
		}
	}
}

// scan returns the least cost of any point. Each list has the points that share their last half.
func (s nearestShape) scan(k *vec.Kernel, table vec.R, vectors int) []vec.V {
	largest := func() (vs []vec.V) {
		for range vectors {
			vs = append(vs, k.Load(k.Bits(1<<31-1)))
		}
		return vs
	}
	lists, best := k.Arg("lists"), largest()
	next := func() vec.R {
		defer k.Advance(lists, 2)
		return k.LoadUnsigned(lists.At(0), 2)
	}
	combine := func(into []vec.V, op func(vec.V, vec.Src) vec.V) {
		entry := k.Indexed(table, next(), 1)
		for i, v := range into {
			k.Set(v, op(v, entry.At(i*k.Bytes)))
		}
	}
	k.Repeat(next(), func() {
		least := largest()
		k.Repeat(next(), func() { combine(least, k.MinInt) })
		combine(least, k.AddInt)
		combine(least, k.AddInt)
		for i, v := range best {
			k.Set(v, k.MinInt(v, least[i]))
		}
	})
	return best
}

func (s nearestShape) addSums(k *vec.Kernel, sums, x, book vec.R, key vec.V) {
	levels, base := k.LoadEveryPart(book.At(0)), float32(s.levels)
	cross, square := k.Load(sums.At(sumsCross)), k.Load(sums.At(sumsSquare))
	for j := range s.dim {
		rest := k.Round(k.Mul(k.Sub(key, k.Const((base-1)/2)), k.Const(1/base)))
		k.MulSub(key, rest, k.Const(base))
		q := k.Mul(levelOf(k, levels, k.ToInt(key)), k.Const(1.0/byteGain))
		wq := k.Mul(q, x.At(searchTile+j*searchRow))
		k.MulAdd(cross, wq, x.At(j*searchRow))
		k.MulAdd(square, wq, q)
		key = rest
	}
	k.Store(sums.At(sumsCross), cross)
	k.Store(sums.At(sumsSquare), square)
}

func searchSingle(dim int) func(*vec.Kernel) {
	const indexBits, column = 12, 32
	return func(k *vec.Kernel) {
		terms, columns := k.Arg("terms"), k.Arg("columns")
		factors, targets := make([]vec.V, dim), spreadEach(k, terms.At(column), dim)
		for j := range factors {
			factors[j] = k.Broadcast(terms.At(4 * j))
		}
		least, index := k.Load(k.Bits(1<<31-1)), k.Load(k.Table([]byte{4: 1, 8: 2, 12: 3, 16: 4, 20: 5, 24: 6, 28: 7, 31: 0}))
		k.Loop(k.Len("columns"), 8*dim, func() {
			for at := 0; at < column; at += k.Bytes {
				var sum vec.V
				for j, factor := range factors {
					miss := k.Add(k.Mul(factor, columns.At(j*column+at)), targets[j])
					if square := k.Mul(miss, miss); j == 0 {
						sum = square
					} else {
						sum = k.Add(sum, square)
					}
				}
				k.Set(least, k.MinInt(least, k.Or(k.And(sum, k.Bits(1<<32-1<<indexBits)), index)))
				k.Set(index, k.AddInt(index, k.Bits(uint32(k.Lanes))))
			}
			k.Advance(columns, dim*column)
		})
		k.StoreFirst(k.Arg("least").At(0), k.Reduce(least, k.MinInt))
	}
}
