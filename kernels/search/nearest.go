package search

import (
	"math"
	"slices"
	"unsafe"

	"qeval/kernels"
	"qeval/kernels/internal/asm"
)

// Keys holds a whole number for each group.
type Keys [Width]int32

const (
	// A cost carries, in its lowest bits, the key of the point or part that it is the cost of.
	// So one integer minimum finds both, and ties go to the lowest key.
	keyBits = 13
	// entryBytes is the size of an entry in the assembly's table of costs.
	entryBytes = 128
)

// A Book is a codebook prepared for exact search. A point's key has a digit for each coordinate,
// the first lowest: the rank of its level. The cost of a point is that of its first half plus
// that of its last, and there are at most 81 of either, so a point takes a single minimum.
type Book struct {
	header bookHeader
	// radix is the number of values that a quarter of a point can take.
	dim, levels, radix int
	// lists has a count of lists. Each has a count of points that share their last half,
	// the offsets of their first halves in the table, and those of their two last quarters.
	lists   []uint16
	indices []uint16
}

type bookHeader struct {
	levels [16]int8
	// centred is each level less centre, and reach the largest of those.
	centred       [8]float32
	centre, reach float32
}

// NewBook prepares points of eight coordinates, each one of three levels, or of four, each one of eight.
// Levels are in ascending order.
func NewBook(points kernels.Codebook, levels []int8) *Book {
	b := &Book{dim: points.Dim, levels: len(levels), radix: map[[2]int]int{{8, 3}: 9, {4, 8}: 8}[[2]int{points.Dim, len(levels)}]}
	if b.radix == 0 || points.Len() == 0 {
		panic("search: no kernel for this shape of codebook")
	}
	h, halves := &b.header, b.radix*b.radix
	copy(h.levels[:], levels)
	h.reach = (float32(levels[b.levels-1]) - float32(levels[0])) / 2
	h.centre = float32(levels[0]) + h.reach
	for l, level := range levels {
		h.centred[l] = float32(level) - h.centre
	}

	b.indices = make([]uint16, halves*halves)
	byLast := make([][]uint16, halves)
	for index := range points.Len() {
		key := 0
		for _, x := range slices.Backward(points.Point(index)) {
			key = key*b.levels + slices.Index(levels, x)
		}
		b.indices[key] = uint16(index)
		byLast[key/halves] = append(byLast[key/halves], uint16((2*b.radix+key%halves)*entryBytes))
	}
	b.lists = []uint16{0}
	for last, firsts := range byLast {
		if len(firsts) > 0 {
			b.lists[0]++
			b.lists = append(append(b.lists, uint16(len(firsts))), firsts...)
			b.lists = append(b.lists, uint16(last%b.radix*entryBytes), uint16((b.radix+last/b.radix)*entryBytes))
		}
	}
	return b
}

// Index returns the place in the codebook of the point with a key.
func (b *Book) Index(key int32) int { return int(b.indices[key]) }

// TryBook finds the point of book nearest to the weights from first on, at stretch times
// the guessed scale. It adds to the sums' Cross and Square.
func (b *Batch) TryBook(keys *Keys, sums *Sums, guess *Guess, stretch float32, book *Book, first int) {
	xs, ws := b.x[first:first+book.dim], b.w[first:first+book.dim]
	if simd() {
		nearest := asm.SearchNearest8
		if book.dim == 4 {
			nearest = asm.SearchNearest4
		}
		nearest(&keys[0], &sums.Cross[0], &xs[0][0], &guess.Scale[0], (*byte)(unsafe.Pointer(&book.header)), book.lists, padded(b.groups), stretch)
		return
	}
	for g := range b.groups {
		var x, w [8]float32
		for j := range xs {
			x[j], w[j] = xs[j][g], ws[j][g]
		}
		keys[g] = book.nearest(x[:], w[:], float32(stretch*guess.Scale[g]))
		for j, key := 0, int(keys[g]); j < book.dim; j, key = j+1, key/book.levels {
			q := float32(book.header.levels[key%book.levels])
			wq := q * w[j]
			sums.Cross[g], sums.Square[g] = fma(wq, x[j], sums.Cross[g]), fma(wq, q, sums.Square[g])
		}
	}
}

// nearest returns the key of the point p with the least Σw(x - scale*p)², for a scale that is
// not negative. Each term is rounded to 2⁻¹⁸ of a bound on the sum.
func (b *Book) nearest(x, w []float32, scale float32) int32 {
	h := &b.header
	centre, span, bound := float32(h.centre*scale), float32(h.reach*abs(scale)), float32(1e-20)
	for j := range b.dim {
		bound = fma(abs(float32(2*(centre-x[j])))+span, w[j], bound)
	}
	unit := (1<<(31-keyBits) - 16) / (bound * h.reach)

	var quarters [4][9]int32
	for j, place := 0, 1; j < b.dim; j, place = j+1, place*b.levels {
		weight := unit * w[j]
		square, linear := weight*scale, weight*(2*(centre-x[j]))
		for digit := range b.radix {
			l := digit
			if b.dim == 8 {
				l = [2]int{digit % 3, digit / 3}[j%2]
			}
			cost := int32(round(fma(square, h.centred[l], linear) * h.centred[l]))
			quarters[j*4/b.dim][digit] += cost<<keyBits + int32(l*place)
		}
	}
	var table [2*9 + 9*9]int32
	for high := range b.radix {
		table[high], table[b.radix+high] = quarters[2][high], quarters[3][high]
		for low := range b.radix {
			table[(2+high)*b.radix+low] = quarters[0][low] + quarters[1][high]
		}
	}
	best := int32(math.MaxInt32)
	for lists := b.lists[1:]; len(lists) > 0; lists = lists[lists[0]+3:] {
		least, n := int32(math.MaxInt32), lists[0]
		for _, at := range lists[1:][:n] {
			least = min(least, table[at/entryBytes])
		}
		best = min(best, least+table[lists[n+1]/entryBytes]+table[lists[n+2]/entryBytes])
	}
	return best & (1<<keyBits - 1)
}

// Nearest returns the index of the point p with the least Σw(x - scale*p)², and that sum.
// The scale is not negative.
func (b *Book) Nearest(x, w []float32, scale float32) (index int, loss float32) {
	key := b.nearest(x, w, scale)
	for j, rest := 0, int(key); j < b.dim; j, rest = j+1, rest/b.levels {
		miss := x[j] - float32(scale*float32(b.header.levels[rest%b.levels]))
		loss += float32(w[j] * miss * miss)
	}
	return b.Index(key), loss
}
