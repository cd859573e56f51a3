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
	// byLast lists, for each last half, the first two quarters of the points that have it, in four bits each.
	byLast [][]uint8
	// lists is the same for the assembly: a count of lists, each of which has a count of points,
	// the offsets of their first halves in the table, and those of their last two quarters.
	lists   []uint16
	indices []uint16
	// columns has, for each eight points, their first coordinates, then their second, and so on.
	columns []float32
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

	b.columns = columnsOf(points)
	b.indices = make([]uint16, halves*halves)
	b.byLast = make([][]uint8, halves)
	for index := range points.Len() {
		key := 0
		for _, x := range slices.Backward(points.Point(index)) {
			key = key*b.levels + slices.Index(levels, x)
		}
		b.indices[key] = uint16(index)
		b.byLast[key/halves] = append(b.byLast[key/halves], uint8(key%halves/b.radix<<4|key%b.radix))
	}
	b.lists = []uint16{0}
	for last, firsts := range b.byLast {
		if len(firsts) > 0 {
			b.lists[0]++
			b.lists = append(b.lists, uint16(len(firsts)))
			for _, first := range firsts {
				b.lists = append(b.lists, uint16(((2+int(first>>4))*b.radix+int(first&15))*entryBytes))
			}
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

	var costs [8][8]int32
	for j, place := 0, int32(1); j < b.dim; j, place = j+1, place*int32(b.levels) {
		weight := unit * w[j]
		square, linear := weight*scale, weight*(2*(centre-x[j]))
		for l, level := range h.centred[:b.levels] {
			costs[j][l] = int32(round(fma(square, level, linear)*level))<<keyBits + int32(l)*place
		}
	}
	var quarters [4][16]int32
	for q := range quarters {
		if b.dim == 4 {
			copy(quarters[q][:], costs[q][:])
			continue
		}
		for high, cost := range costs[2*q+1][:3] {
			quarters[q][3*high], quarters[q][3*high+1], quarters[q][3*high+2] = cost+costs[2*q][0], cost+costs[2*q][1], cost+costs[2*q][2]
		}
	}
	return b.least(&quarters) & (1<<keyBits - 1)
}

// least returns the least cost of any point. Unlike the assembly, which has other groups
// to serve, it can pass over the points whose last quarters alone cost too much.
func (b *Book) least(quarters *[4][16]int32) int32 {
	var cheapest [4]int
	for q := range quarters {
		costs := quarters[q][:b.radix]
		cheapest[q] = slices.Index(costs, slices.Min(costs))
	}
	best := int32(math.MaxInt32)
	scan := func(third, fourth int) {
		last := quarters[2][third] + quarters[3][fourth]
		for _, first := range b.byLast[fourth*b.radix+third] {
			best = min(best, last+quarters[0][first&15]+quarters[1][first>>4])
		}
	}
	scan(cheapest[2], cheapest[3])
	firstHalf := quarters[0][cheapest[0]] + quarters[1][cheapest[1]]
	for fourth, cost := range quarters[3][:b.radix] {
		if firstHalf+cost+quarters[2][cheapest[2]] >= best {
			continue
		}
		for third, more := range quarters[2][:b.radix] {
			if firstHalf+cost+more < best && (third != cheapest[2] || fourth != cheapest[3]) {
				scan(third, fourth)
			}
		}
	}
	return best
}
