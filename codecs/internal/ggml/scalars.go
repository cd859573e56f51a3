package ggml

import (
	"math"

	"qeval/kernels/search"
)

// A scalarGrid gives each weight a code of its own.
type scalarGrid struct {
	codes codeStore
	// Without levels, the values are whole numbers from low to high, and the code is the value plus zero.
	low, high, zero int
	levels          *search.Levels
	// nearest has the code and the value for each half unit from -128 on.
	nearest [512]struct {
		code  uint8
		value int8
	}
}

// newScalarGrid takes the value of each code, from the code first on.
func newScalarGrid(codes codeStore, first int, values []int8) *scalarGrid {
	s := &scalarGrid{codes: codes, low: int(values[0]), high: int(values[len(values)-1]), zero: first - int(values[0])}
	for cell := range s.nearest {
		least := math.MaxInt
		for i, value := range values {
			// In quarters, from the middle of the cell.
			if away := 2*cell + 1 - 4*(int(value)+128); away*away < least {
				least, s.nearest[cell].code, s.nearest[cell].value = away*away, uint8(first+i), value
			}
		}
	}
	return s
}

func integers(low, high, zero int, codes codeStore) *scalarGrid {
	var values []int8
	for value := low; value <= high; value++ {
		values = append(values, int8(value))
	}
	return newScalarGrid(codes, low+zero, values)
}

func levels(values *[16]int8, codes codeStore) *scalarGrid {
	s := newScalarGrid(codes, 0, values[:])
	s.levels = search.NewLevels(values)
	return s
}

func (s *scalarGrid) limits() (low, high float32) { return float32(s.low), float32(s.high) }

// guess is the weight of largest magnitude or, with offsets, the range and its start.
func (s *scalarGrid) guess(j *job) {
	norm := &j.batch.Norm
	if j.offset == nil {
		for g := range j.groups {
			j.guess.Scale[g] = larger(j.high[g], j.low[g]) * norm[g]
		}
		return
	}
	for g := range j.groups {
		low := j.low[g]
		if j.offset.steps != nil {
			// The K-quants' offsets are never positive.
			low = min(low, 0)
		}
		j.guess.Scale[g], j.guess.Offset[g] = float32(j.high[g]*norm[g])-float32(low*norm[g]), low*norm[g]
	}
}

func (s *scalarGrid) try(j *job, t trial, number int) {
	low, high := s.limits()
	switch sums := &j.sums[number]; {
	case s.levels != nil:
		j.batch.TryIQ4(sums, &j.guess, t.stretch)
	case j.offset != nil:
		j.batch.TryAffine(sums, &j.guess, t.stretch, t.shift, high)
	default:
		j.batch.TryIntegers(sums, &j.guess, t.stretch, low, high)
	}
}

func (s *scalarGrid) store(j *job) {
	scales, offsets := j.final.Scale[:j.groups], &noOffsets
	if s.levels != nil {
		for g, scale := range scales {
			if scale == 0 {
				scales[g] = float32(math.Inf(1))
			}
		}
		s.levels.Round(j.codes[:], j.values, j.group, &j.final.Scale)
	} else {
		if j.offset != nil {
			offsets = &j.final.Offset
		}
		for g, scale := range scales {
			j.spare[g] = inverse(scale)
		}
		low, high := s.limits()
		search.RoundDown(j.codes[:], j.values, j.group, &j.spare, offsets, 0.5-low, high-low)
	}
	s.codes.pack(j.dst, j.Bytes, j.codes[:])
}
