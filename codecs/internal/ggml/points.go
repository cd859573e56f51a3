package ggml

import (
	"math"

	"qeval/kernels"
	"qeval/kernels/search"
)

// A pointGrid gives each vector of neighbouring weights a point of a codebook.
type pointGrid struct {
	points kernels.Codebook
	// books has the codebook. For the 1-bit types it has two: eight times the points, plus 1 and minus 1.
	books   []*search.Book
	indices *field
	// signs has the sign bits of each eight weights, less the last if even.
	signs *field
	even  bool
	// shifts says which of two books each run of shiftRun weights uses.
	shifts   *field
	shiftRun int
	// typical and top are the root mean square and the largest of the points' coordinates.
	typical, top float32
}

// pointSearch is a job's memory of each trial's points, and of the signs.
type pointSearch struct {
	keys  [maxPointTrials][search.MaxSize / 4]search.Keys
	signs [search.MaxSize / 8]search.Keys
	// rival and rivalSums hold what the two books give for one run.
	rival     [search.MaxSize / 8]search.Keys
	rivalSums [2]search.Sums
}

const (
	maxPointTrials = 6
	// secondBook marks the key of a point from the second book.
	secondBook = 1 << 15
)

func newPointGrid(points kernels.Codebook, levels []int8, indices *field) *pointGrid {
	p := &pointGrid{points: points, books: []*search.Book{search.NewBook(points, levels)}, indices: indices}
	var squares int
	for _, x := range p.points.Values {
		squares += int(x) * int(x)
	}
	p.typical, p.top = sqrt(float32(squares)/float32(len(p.points.Values))), float32(levels[len(levels)-1])
	return p
}

// signedPoints is a codebook of magnitudes, with eight sign bits for eight weights, or seven and their parity.
func signedPoints(points kernels.Codebook, levels []int8, indices *field, signs part) *pointGrid {
	p := newPointGrid(points, levels, indices)
	p.signs, p.even = newField(32, signs), signs.bits == 7
	return p
}

// shiftedPoints is the ternary codebook, moved up or down by an eighth.
func shiftedPoints(indices, shifts *field) *pointGrid {
	up, down := kernels.Codebook{Dim: 8}, kernels.Codebook{Dim: 8}
	for _, x := range kernels.CodebookIQ1S.Values {
		up.Values, down.Values = append(up.Values, 8*x+1), append(down.Values, 8*x-1)
	}
	p := newPointGrid(up, []int8{-7, 1, 9}, indices)
	p.books = append(p.books, search.NewBook(down, []int8{-9, -1, 7}))
	p.shifts, p.shiftRun = shifts, 256/shifts.count()
	return p
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// guess is between the scale that matches the weights' mean square and the one that matches their peak.
func (p *pointGrid) guess(j *job) {
	const peakShare = 0.4
	for g := range j.groups {
		j.guess.Scale[g] = float32(sqrt(j.batch.Energy[g]/j.batch.Weight[g])/p.typical*(1-peakShare)) + float32(peakShare/p.top)
	}
	if p.signs != nil {
		for v := range j.group / 8 {
			j.batch.Fold(&j.points.signs[v], 8*v, p.even)
		}
	}
}

func (p *pointGrid) try(j *job, t trial, number int) {
	sums, keys, dim := &j.sums[number], &j.points.keys[number], p.points.Dim
	*sums = search.Sums{}
	if p.shifts == nil {
		for v := range j.group / dim {
			j.batch.TryBook(&keys[v], sums, &j.guess, t.stretch, p.books[0], v*dim)
		}
		return
	}
	rival, both := &j.points.rival, &j.points.rivalSums
	for first := 0; first < j.group/8; first += p.shiftRun / 8 {
		end := first + p.shiftRun/8
		*both = [2]search.Sums{}
		for v := first; v < end; v++ {
			j.batch.TryBook(&keys[v], &both[0], &j.guess, t.stretch, p.books[0], 8*v)
			j.batch.TryBook(&rival[v], &both[1], &j.guess, t.stretch, p.books[1], 8*v)
		}
		for g := range j.groups {
			chosen := &both[0]
			if t.stretch*j.guess.Scale[g]*(both[1].Square[g]-both[0].Square[g]) < 2*(both[1].Cross[g]-both[0].Cross[g]) {
				chosen = &both[1]
				for v := first; v < end; v++ {
					keys[v][g] = rival[v][g] | secondBook
				}
			}
			sums.Cross[g] += chosen.Cross[g]
			sums.Square[g] += chosen.Square[g]
		}
	}
}

// chosen lists something of the key of every so many vectors, in the order of the weights.
func (p *pointGrid) chosen(j *job, every int, of func(key int32) int) []uint16 {
	numbers := j.numbers[:0]
	for g, number := range j.best.Trial[:j.groups] {
		for v, keys := 0, j.points.keys[int(number)][:j.group/p.points.Dim]; v < len(keys); v += every {
			numbers = append(numbers, uint16(of(keys[v][g])))
		}
	}
	return numbers
}

func (p *pointGrid) chosenIndices(j *job) []uint16 {
	return p.chosen(j, 1, func(key int32) int { return p.books[0].Index(key &^ secondBook) })
}

func (p *pointGrid) store(j *job) {
	p.indices.fill(j.dst, j.Bytes, p.chosenIndices(j))
	if p.shifts != nil {
		p.shifts.fill(j.dst, j.Bytes, p.chosen(j, p.shiftRun/8, func(key int32) int { return int(key / secondBook) }))
		return
	}
	perGroup := j.group / 8
	for v := range perGroup {
		for g, signs := range j.points.signs[v][:j.groups] {
			j.numbers[g*perGroup+v] = uint16(signs)
		}
	}
	p.signs.fill(j.dst, j.Bytes, j.numbers[:])
}
