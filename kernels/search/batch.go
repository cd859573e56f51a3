// Package search holds the SIMD loops of the encoders, each beside its plain Go twin.
//
// Every lane holds one group of weights, and no result depends on another lane, so every
// instruction set does the same arithmetic in the same order and gives the same bits.
package search

import (
	"math"

	"qeval/kernels"
	"qeval/kernels/internal/asm"
)

const (
	// Width is the most groups in a batch.
	Width = 64
	// MaxSize is the most weights in a batch's group.
	MaxSize = 32

	// tiny keeps divisions finite.
	tiny    = 1e-30
	signBit = 1 << 31
)

// Lanes holds a number for each group. The assembly relies on the order of a struct's Lanes.
type Lanes [Width]float32

// A Batch is up to Width groups of weights, one in each lane.
type Batch struct {
	// x holds the weights times Norm, and w how much the square of each one's error counts.
	x, w [MaxSize]Lanes
	// Norm is set by the caller before Load, and must bring each group within ±1.
	Norm Lanes
	// Mass is the mean importance, which w is relative to.
	Mass Lanes
	// Weight, Sum and Energy are Σw, Σwx and Σwx².
	Weight, Sum, Energy Lanes

	size, groups int
}

func simd() bool { return kernels.Active() != kernels.Plain }

// padded is how many lanes the assembly works on. What it leaves in the spare ones means nothing.
func padded(groups int) int { return (groups + 31) &^ 31 }

// Load fills the batch from groups of size values, a multiple of 16, with an importance for each value.
// Each w is the importance over its group's mean, plus floor.
func (b *Batch) Load(values, importance []float32, size int, floor float32) {
	b.size, b.groups = size, len(values)/size
	interleave(b.x[:size], values)
	interleave(b.w[:size], importance[:len(values)])
	share := 1 / float32(size)
	if simd() {
		asm.SearchWeigh(&b.x[0][0], size, padded(b.groups), share, floor)
		return
	}
	for g := range b.groups {
		var mass, weight, sum, energy float32
		for i := range size {
			mass = fma(share, b.w[i][g], mass)
		}
		mass = max(mass, tiny)
		perMass := 1 / mass
		for i := range size {
			x, w := b.x[i][g]*b.Norm[g], fma(b.w[i][g], perMass, floor)
			wx := float32(w * x)
			b.x[i][g], b.w[i][g] = x, w
			weight, sum, energy = weight+w, sum+wx, fma(wx, x, energy)
		}
		b.Mass[g], b.Weight[g], b.Sum[g], b.Energy[g] = mass, weight, sum, energy
	}
}

// interleave puts each group of len(tile) values in a lane.
func interleave(tile []Lanes, values []float32) {
	size, done := len(tile), 0
	if groups := len(values) / size &^ 7; simd() && groups > 0 {
		_ = tile[0][groups-1]
		asm.SearchInterleave(&tile[0][0], &values[0], size, groups)
		done = groups
	}
	for g := done; g < len(values)/size; g++ {
		for i, x := range values[g*size:][:size] {
			tile[i][g] = x
		}
	}
}

// Extremes finds the least and greatest of each group of size values, a multiple of 16.
// Neither is ever a negative zero.
func Extremes(low, high *Lanes, values []float32, size int) {
	lows := low[:len(values)/size]
	if simd() {
		asm.SearchExtremes(lows, &high[0], &values[0], size)
		return
	}
	for g := range lows {
		least, greatest := values[g*size], values[g*size]
		for _, x := range values[g*size:][:size] {
			least, greatest = min(least, x), max(greatest, x)
		}
		low[g], high[g] = least+0, greatest+0
	}
}

// Magnitudes sums |x|, in order, over each group of len(scratch) values, a multiple of 16.
func Magnitudes(sums *Lanes, values []float32, scratch []Lanes) {
	groups := len(values) / len(scratch)
	interleave(scratch, values)
	if simd() {
		asm.SearchMagnitudes(&sums[0], &scratch[0][0], len(scratch), padded(groups))
		return
	}
	for g := range groups {
		sums[g] = 0
		for i := range scratch {
			sums[g] += abs(scratch[i][g])
		}
	}
}

// Fold takes the signs out of the eight weights from first on, as FoldSigns does.
func (b *Batch) Fold(signs *Keys, first int, even bool) {
	xs, ws := b.x[first:first+8], b.w[first:first+8]
	if simd() {
		var oddSign float32
		if even {
			oddSign = math.Float32frombits(signBit)
		}
		asm.SearchFold(&signs[0], &xs[0][0], padded(b.groups), oddSign)
		return
	}
	for g := range b.groups {
		var x, w [8]float32
		for j := range x {
			x[j], w[j] = xs[j][g], ws[j][g]
		}
		signs[g] = FoldSigns(x[:], w[:], even)
		for j := range x {
			xs[j][g] = x[j]
		}
	}
}

// FoldSigns replaces up to eight values by their magnitudes, and returns their sign bits.
// If the count of set bits must be even and is not, the value with the least w*|x| gets
// the wrong sign, and becomes negative to show it.
func FoldSigns(x, w []float32, even bool) int32 {
	var signs, odd uint32
	least := uint32(math.MaxUint32)
	for j, v := range x {
		sign := math.Float32bits(v) >> 31
		signs, odd = signs|sign<<j, odd^sign
		least = min(least, math.Float32bits(v*w[j])&0x7ffffff8|uint32(j))
		x[j] = abs(v)
	}
	if even {
		signs ^= odd << (least & 7)
		x[least&7] = math.Float32frombits(math.Float32bits(x[least&7]) | odd<<31)
	}
	return int32(signs)
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ signBit) }

func round(x float32) float32 { return float32(math.RoundToEven(float64(x))) }

// fma is a*b + c with one rounding. The product is exact in float64, and a sum that is rounded
// to odd there cannot land on a false tie of float32.
func fma(a, b, c float32) float32 {
	product, addend := float64(float64(a)*float64(b)), float64(c)
	sum := product + addend
	bits := math.Float64bits(sum)
	if bits&(1<<28-1) == 0 {
		part := sum - product
		if lost := (product - (sum - part)) + (addend - part); lost*sum > 0 {
			bits++
		} else if lost*sum < 0 {
			bits--
		}
	}
	return float32(math.Float64frombits(bits))
}
