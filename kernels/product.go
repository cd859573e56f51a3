package kernels

import (
	"math"
	"unsafe"

	"qeval/kernels/internal/asm"
)

// The matrix product that serves every format works in int16, with a float32 step for each
// block of a row. A block's codes have a Euclidean norm of at most 46300, so by Cauchy-Schwarz
// no dot product overflows int32.
//
// It uses Winograd's inner product, a0*b0 + a1*b1 = (a0+b1)*(a1+b0) - a0*a1 - b0*b1, where a0
// and a1 are each a pair of neighbours. That trades half the multiplications for additions, which
// more ports can run. The last two terms are summed once for each row, as its correction.
const (
	// PanelWidth is how many weight rows are interleaved. Outputs are padded to a multiple of it.
	PanelWidth = 16
	// TileTokens is how many tokens are interleaved. Outputs are padded to a multiple of it.
	TileTokens = 4
	chunkDepth = 16
	// maxBlockDepth keeps a panel's block in the first-level cache.
	maxBlockDepth = 576
	// slabBlocks is how many blocks of the inputs stay in the second-level cache.
	slabBlocks = 2
	// The limits keep an input plus a weight within int16. Inputs have the larger outliers.
	inputLimit, weightLimit = 21845, 10922
)

// RoundUp returns the first multiple of unit from n on.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// blocking divides a row into blocks of nearly equal depth.
type blocking struct{ cols, padded, depth, count int }

func blocksOf(cols int) blocking {
	padded := RoundUp(cols, chunkDepth)
	count := RoundUp(padded, maxBlockDepth) / maxBlockDepth
	depth := RoundUp(RoundUp(padded, count)/count, chunkDepth)
	return blocking{cols, padded, depth, RoundUp(padded, depth) / depth}
}

func (b blocking) depthOf(block int) int { return min(b.depth, b.padded-block*b.depth) }

// start is the offset of a block in one row's share of the storage. Each block has
// a header of four int16's size: its step and its correction.
func (b blocking) start(block int) int { return min(block*b.depth, b.padded) + 4*block }

// round writes one block of one of a group's rows. A group is the rows' steps,
// their corrections, and then their codes, interleaved a chunk at a time.
func (b blocking) round(group []int16, rows, row int, x []float32, block int, limit float32) {
	depth := b.depthOf(block)
	x = x[min(len(x), block*b.depth):]
	if len(x) < depth {
		var padded [maxBlockDepth]float32
		copy(padded[:], x)
		x = padded[:]
	}
	group = group[:rows*(4+depth)]
	step, correction := &reinterpret[float32](group)[row], &reinterpret[int32](group)[rows+row]
	codes := group[4*rows+chunkDepth*row:]
	if simd {
		asm.RoundBlock(&codes[0], chunkDepth*rows, x[:depth], limit, step, correction)
		return
	}
	var squares, largest float32
	for _, v := range x[:depth] {
		squares, largest = squares+v*v, max(largest, v, -v)
	}
	*step, *correction = max(float32(math.Sqrt(float64(squares)))/46300, largest/limit, 1e-20), 0
	for i, v := range x[:depth] {
		at := i/chunkDepth*chunkDepth*rows + i%chunkDepth
		codes[at] = int16(math.RoundToEven(float64(v / *step)))
		if i%4 >= 2 {
			*correction += int32(codes[at]) * int32(codes[at-2])
		}
	}
}

// reinterpret views aligned int16 storage as 32-bit values.
func reinterpret[T float32 | int32](s []int16) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(s))), len(s)/2)
}

// Resize returns a slice of n values, in s's storage if that is large enough.
// The values are left as they were.
func Resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

// Inputs holds tokens' activations, packed for Multiply. The zero value is ready to use.
type Inputs struct {
	blocking
	tiles int
	data  []int16
}

// Pack replaces the contents with the rows of x.
func (in *Inputs) Pack(x []float32, cols int) {
	tokens := len(x) / cols
	in.blocking, in.tiles = blocksOf(cols), RoundUp(tokens, TileTokens)/TileTokens
	in.data = Resize(in.data, in.tiles*TileTokens*in.start(in.count))
	for token := range in.tiles * TileTokens {
		row := x[min(token, tokens)*cols : min(token+1, tokens)*cols]
		for block := range in.count {
			in.round(in.tile(block, token/TileTokens), TileTokens, token%TileTokens, row, block, inputLimit)
		}
	}
}

func (in *Inputs) tile(block, tile int) []int16 {
	return in.data[TileTokens*(in.tiles*in.start(block)+tile*(4+in.depthOf(block))):]
}

// Panels holds a weight matrix, packed for Multiply. The zero value is ready to use.
type Panels struct {
	blocking
	data []int16
}

// Reset makes room for a matrix, whose rows Pack must then be given.
func (p *Panels) Reset(rows, cols int) {
	p.blocking = blocksOf(cols)
	p.data = Resize(p.data, RoundUp(rows, PanelWidth)*p.start(p.count))
}

// Pack stores whole rows from firstRow on, which is a multiple of PanelWidth.
// Calls for different panels may run at once.
func (p *Panels) Pack(weights []float32, firstRow int) {
	var byRow [PanelWidth * (4 + maxBlockDepth) / 2]float32
	group := unsafe.Slice((*int16)(unsafe.Pointer(&byRow)), 2*len(byRow))
	rows := len(weights) / p.cols
	for first := 0; first < rows; first += PanelWidth {
		for block := range p.count {
			size := 4 + p.depthOf(block)
			for r := first; r < first+PanelWidth; r++ {
				row := weights[min(r, rows)*p.cols : min(r+1, rows)*p.cols]
				p.round(group[(r-first)*size:], 1, 0, row, block, weightLimit)
			}
			// In a panel, a row's step, its correction and each pair of its codes are followed by the next row's.
			Transpose(reinterpret[float32](p.panel(firstRow+first, block)), PanelWidth, byRow[:], size/2, PanelWidth, size/2)
		}
	}
}

func (p *Panels) panel(row, block int) []int16 {
	return p.data[row*p.start(p.count)+PanelWidth*p.start(block):][:PanelWidth*(4+p.depthOf(block))]
}

// Multiply sets dst[token*stride + r] to the product of a token and weight row firstRow+r, for
// r below rows. firstRow is a multiple of PanelWidth. It also writes the padding of both ranges.
func Multiply(dst []float32, stride int, in *Inputs, p *Panels, firstRow, rows int) {
	if in.cols != p.cols {
		panic("kernels: inputs and weights differ in width")
	}
	if in.tiles == 0 {
		return
	}
	dst = dst[:(in.tiles*TileTokens-1)*stride+RoundUp(rows, PanelWidth)]
	for slab := 0; slab < p.count; slab += slabBlocks {
		end := min(slab+slabBlocks, p.count)
		for r, panels := 0, 0; r < rows; r += panels * PanelWidth {
			if panels = 1; active == AVX512 && rows-r > PanelWidth {
				panels = 2
			}
			for block := slab; block < end; block++ {
				panel := p.panel(firstRow+r, block)
				if !simd {
					multiplyBlock(dst[r:], stride, in, panel, block)
					continue
				}
				next := panel
				if block+1 < end {
					next = p.panel(firstRow+r, block+1)
				} else if r+panels*PanelWidth < rows {
					next = p.panel(firstRow+r+panels*PanelWidth, slab)
				}
				// Fetch the next panels evenly while these are in use.
				nextStep := min(2*chunkDepth*PanelWidth/in.tiles+1, 128)
				asm.MultiplyBlock(&dst[r], stride, &in.tile(block, 0)[0], &panel[0], panels, 2*PanelWidth*p.start(p.count), in.tiles, p.depthOf(block), block, &next[0], nextStep)
			}
		}
	}
}

// multiplyBlock adds one block's products to dst, which the first block overwrites.
func multiplyBlock(dst []float32, stride int, in *Inputs, panel []int16, block int) {
	for token := range in.tiles * TileTokens {
		tile, t := in.tile(block, token/TileTokens), token%TileTokens
		var sums [PanelWidth]int32
		for i := 0; i < in.depthOf(block); i += 2 {
			a := tile[4*TileTokens+chunkDepth*(i/chunkDepth*TileTokens+t)+i%chunkDepth:]
			a0, a1, b := int32(a[0]), int32(a[1]), (*[2 * PanelWidth]int16)(panel[PanelWidth*(4+i):])
			for r := range sums {
				sums[r] += a0*int32(b[2*r]) + a1*int32(b[2*r+1])
			}
		}
		out := dst[token*stride:][:PanelWidth]
		if block == 0 {
			clear(out)
		}
		for r, sum := range sums {
			out[r] += float32(sum) * reinterpret[float32](panel)[r] * reinterpret[float32](tile)[t]
		}
	}
}
