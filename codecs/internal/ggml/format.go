// Package ggml encodes GGML's quantized types. Package kernels decodes them.
package ggml

import (
	"errors"
	"math"
	"sync"

	"github.com/x448/float16"

	"qeval/kernels"
	"qeval/kernels/search"
)

// errScale is returned for weights that need a larger scale than the format has.
var errScale = errors.New("a scale overflows")

// A Format is a block layout, and the way to choose its bytes.
type Format struct {
	*kernels.Layout
	// group is the number of weights under one scale.
	group         int
	scale, offset *scaling
	grid          grid
	// direct encodes a batch without a search. If there is a plan too, it serves only without importance.
	direct func(*job) error
	plan   *plan
}

// A grid is the values that the weights of a group can take, and where their codes go.
type grid interface {
	// guess sets the scale and offset that the plan's trials are relative to.
	guess(*job)
	// try rounds the batch as a trial says, and sets the sums of that number.
	try(j *job, t trial, number int)
	// store writes the codes for the best fit, whose scales and offsets are in j.final.
	store(*job)
	step() int
	round(block []byte, i int, scale, offset float32, values, importance []float32)
}

// A scaling says how a block stores its groups' scales, or their offsets: as an f16,
// times a small number for each group if there are several.
type scaling struct {
	// The f16 is at the byte dAt, unless it is scattered.
	dAt              int
	scattered, steps *field
	// A group's scale is d*worth*(n + half) for n from low to high, stored as (n - low) ^ flip.
	worth, half     float32
	low, high, flip int
	// byByte, if set, gives the scale for each value of steps, and there is no d.
	byByte *[256]float32
}

// at returns a group's scale as the decoder computes it.
func (s *scaling) at(block []byte, group int) float32 {
	if s.byByte != nil {
		return s.byByte[s.steps.get(block, group)]
	}
	var d float32
	if s.scattered != nil {
		d = float16.Frombits(uint16(s.scattered.get(block, 0))).Float32()
	} else {
		d = float16.Frombits(le.Uint16(block[s.dAt:])).Float32()
	}
	if s.steps == nil {
		return d
	}
	return s.under(d, block, group)
}

func (s *scaling) under(d float32, block []byte, group int) float32 {
	return float32(d * s.worth * (float32(s.steps.get(block, group)^s.flip+s.low) + s.half))
}

// UsesImportance says whether importance changes the bytes.
func (f *Format) UsesImportance() bool { return f.plan != nil }

// Size is the number of bytes that so many weights of a row take.
func (f *Format) Size(weights int) int { return weights / f.Weights * f.Bytes }

// batchWeights is the most weights in a job: with their importance, they stay in the nearest cache.
const batchWeights = search.Width * search.MaxSize

// A job is the work on one batch of whole blocks.
type job struct {
	batch   search.Batch
	guess   search.Guess
	final   search.Guess
	lattice search.Lattice
	best    search.Best
	sums    [maxTrials]search.Sums
	// low and high are each group's extremes, and span is the larger magnitude, or 0 if that is too small to store.
	low, high, span, spare search.Lanes
	// d and m are each block's factors for scales and offsets.
	d, m    search.Lanes
	tile    [128]search.Lanes
	points  pointSearch
	repeats [batchWeights]float32
	codes   [batchWeights]byte
	numbers [batchWeights / 4]uint16
	halves  [2 * search.Width]byte

	*Format
	dst                []byte
	values, importance []float32
	groups, blocks     int
}

var jobs = sync.Pool{New: func() any { return new(job) }}

// Encode sets dst to the blocks of values, which are whole rows. Importance is nil, or has an entry for each column.
func (f *Format) Encode(dst []byte, values, importance []float32) error {
	if f.direct != nil && (f.plan == nil || importance == nil) {
		return f.eachBatch(dst, values, nil, f.direct)
	}
	return f.eachBatch(dst, values, orEven(importance), (*job).encodeBySearch)
}

var evenImportance = func() (ones [batchWeights]float32) {
	for i := range ones {
		ones[i] = 1
	}
	return ones
}()

func orEven(importance []float32) []float32 {
	if importance == nil {
		return evenImportance[:]
	}
	return importance
}

func (f *Format) eachBatch(dst []byte, values, importance []float32, encode func(*job) error) error {
	j := jobs.Get().(*job)
	defer func() {
		j.dst, j.values, j.importance = nil, nil, nil
		jobs.Put(j)
	}()
	j.Format = f
	for first, size := 0, min(batchWeights, search.Width*f.group); first < len(values); first += size {
		j.values = values[first:min(first+size, len(values))]
		j.groups, j.blocks = len(j.values)/f.group, len(j.values)/f.Weights
		j.dst = dst[f.Size(first):][:j.blocks*f.Bytes]
		clear(j.dst)
		if importance != nil {
			j.importance = importance[first%len(importance):]
			if len(j.importance) < len(j.values) {
				for n := copy(j.repeats[:], j.importance); n < len(j.values); {
					n += copy(j.repeats[n:len(j.values)], importance)
				}
				j.importance = j.repeats[:]
			}
		}
		if err := encode(j); err != nil {
			return err
		}
	}
	return nil
}

// toHalves rounds a number for each block to f16, in place and into j.halves.
func (j *job) toHalves(numbers *search.Lanes) error {
	kernels.F32ToF16(j.halves[:], numbers[:j.blocks])
	kernels.F16ToF32(numbers[:j.blocks], j.halves[:])
	if !kernels.AllFinite(numbers[:j.blocks]) {
		return errScale
	}
	return nil
}

// storeHalves writes a number for each block as the d of s, and leaves it rounded.
func (j *job) storeHalves(s *scaling, numbers *search.Lanes) error {
	err := j.toHalves(numbers)
	if s.scattered != nil {
		for b := range j.blocks {
			s.scattered.set(j.dst[b*j.Bytes:], 0, int(le.Uint16(j.halves[2*b:])))
		}
		return err
	}
	dst, size, halves := j.dst[s.dAt:], j.Bytes, j.halves[:2*j.blocks]
	for at := 0; len(halves) >= 2; at, halves = at+size, halves[2:] {
		le.PutUint16(dst[at:at+2], le.Uint16(halves))
	}
	return err
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// larger returns whichever has the larger magnitude, and a if they are the same. It does not branch.
func larger(a, b float32) float32 {
	x, y := math.Float32bits(a), math.Float32bits(b)
	if y<<1 > x<<1 {
		x = y
	}
	return math.Float32frombits(x)
}

// inverse is 1/x, or 0 for an x that is far too small for an f16.
func inverse(x float32) float32 {
	if abs(x) < 0x1p-100 {
		return 0
	}
	return 1 / x
}
