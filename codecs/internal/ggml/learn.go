package ggml

import (
	"math"
	"slices"
	"sync"

	"qeval/kernels"
)

// CodebookPoints is the number of points in a codebook of iq2_xxs.
const CodebookPoints = 256

// lattice has the 3,281 points whose levels' ranks have an even sum: those of the E8 lattice.
var lattice = sync.OnceValue(func() kernels.Codebook {
	book := kernels.Codebook{Dim: 8}
	for key := range 6561 {
		point, sum := make([]int8, 8), 0
		for j := range point {
			point[j], sum, key = TwoBitLevels[key%3], sum+key%3, key/3
		}
		if sum%2 == 0 {
			book.Values = append(book.Values, point...)
		}
	}
	return book
})

var wholeLattice = sync.OnceValue(func() *Format {
	f := WithCodebook(lattice())
	f.plan = planLattice
	return f
})

// Uses counts how often each point of the lattice was the nearest.
type Uses [3281]int64

// Count encodes whole rows as iq2_xxs would if it could index the whole lattice, and adds the points used.
func (u *Uses) Count(values, importance []float32) error {
	f := wholeLattice()
	return f.eachBatch(make([]byte, f.Size(len(values))), values, orEven(importance), func(j *job) error {
		if err := j.encodeBySearch(); err != nil {
			return err
		}
		for v, index := range f.grid.(*pointGrid).chosenIndices(j) {
			if j.span[8*v/j.group] != 0 {
				u[index]++
			}
		}
		return nil
	})
}

// Choose returns the points to keep, and the share of uses that they had. It lowers the sum, over
// all points, of uses times the squared distance to the nearest kept one: so it keeps what is
// used often, and leaves nothing far from a kept point. An unused point counts as used once.
func (u *Uses) Choose() (points kernels.Codebook, share float64) {
	all := lattice()
	distances := make([][len(u)]uint16, len(u))
	for a := range distances {
		for b := range a {
			var sum int
			for j, x := range all.Point(a) {
				sum += (int(x) - int(all.Values[8*b+j])) * (int(x) - int(all.Values[8*b+j]))
			}
			distances[a][b], distances[b][a] = uint16(sum), uint16(sum)
		}
	}

	// away is each point's distance from the nearest kept one.
	away := slices.Repeat([]int64{math.MaxUint16}, len(u))
	saving := func(candidate int) (sum int64) {
		for p, distance := range &distances[candidate] {
			sum += (u[p] + 1) * max(0, away[p]-int64(distance))
		}
		return sum
	}
	// Savings only fall as points are kept, so a stale one is a bound, and few need working out again.
	bounds, kept := slices.Repeat([]int64{math.MaxInt64}, len(u)), []int(nil)
	for len(kept) < CodebookPoints {
		best := slices.Index(bounds, slices.Max(bounds))
		if now := saving(best); now < bounds[best] {
			bounds[best] = now
			continue
		}
		kept, bounds[best] = append(kept, best), 0
		for p, distance := range &distances[best] {
			away[p] = min(away[p], int64(distance))
		}
	}

	slices.Sort(kept)
	points.Dim = all.Dim
	var total, covered int64
	for _, p := range kept {
		points.Values, covered = append(points.Values, all.Point(p)...), covered+u[p]
	}
	for _, count := range u {
		total += count
	}
	return points, float64(covered) / float64(max(total, 1))
}
