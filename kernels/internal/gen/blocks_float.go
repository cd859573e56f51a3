package main

import "qeval/kernels/internal/vec"

// floatKernel unpacks a step to the stack, and then either stores its weights or multiplies them.
// AVX-512 does only the second part, most of the work: the four rows that it unpacks at once would have to share a short row.
func (f *blockFormat) floatKernel(k *vec.Kernel) {
	k.Narrow(func() { f.floatRows(k) })
}

func (f *blockFormat) floatRows(k *vec.Kernel) {
	dst := spaced(k, k.Arg("dst"), k.Arg("dstGap"), pair)
	f.eachRow(k, pair, func() (func([]*step), func()) {
		var sums [pair][]vec.V
		for row := range sums {
			k.Widest(func() { sums[row] = zeros(k, vec.Pick(k, 2, 4)) })
		}
		multiply, end, done := k.Label(), k.Label(), k.Label()
		body := func(steps []*step) {
			space := k.AlignedStack((f.weights + stagedRow) * pair)
			staged := &stage{Kernel: k, blockFormat: f, codes: space.At(0), floats: space.At(f.weights * pair)}
			for _, s := range steps {
				s.sink = stager{s, staged}
			}
			k.Interleave(pair*len(sums[0]), func() { f.unpackAll(steps, nil) })
			k.JumpIfAtLeast(k.Arg("stride"), 1, multiply)
			staged.eachVector(dst, func(row, at int, codes, scale vec.V, offset vec.Src) {
				weights := k.Mul(codes, scale)
				if offset != nil {
					weights = k.Add(weights, offset)
				}
				k.Store(dst[row].At(at), weights)
			})
			k.Jump(end)
			k.Mark(multiply)
			x := k.Address(steps[0].record.At(recordHeader))
			staged.eachVector([]vec.R{x}, func(row, at int, codes, scale vec.V, offset vec.Src) {
				if offset != nil {
					codes = k.Horner(codes, scale, offset)
				} else {
					codes = k.Mul(codes, scale)
				}
				k.MulAdd(sums[row][at/k.Bytes%len(sums[row])], codes, steps[0].shared(x.At(at)))
			})
			k.Mark(end)
		}
		return body, func() {
			k.JumpIfBelow(k.Arg("stride"), 1, done)
			for row, p := range dst {
				k.Widest(func() { storeSums(k, p.At(0), addAll(k, sums[row])) })
				k.Advance(p, 4)
			}
			k.Mark(done)
		}
	})
}

func addAll(k *vec.Kernel, vectors []vec.V) vec.V {
	total := vectors[0]
	for _, v := range vectors[1:] {
		total = k.Add(total, v)
	}
	return total
}

// A stage holds an unpacked step of each row on the stack, in the weights' own order. The rows alternate every 16 codes.
type stage struct {
	*vec.Kernel
	*blockFormat
	codes, floats vec.Mem
	hasOffsets    bool
}

// Each row has 16 staged scales, and then 16 offsets.
const stagedOffsets, stagedRow = 64, 128

// unit is how many weights have each staged scale.
func (s *stage) unit() int { return min(s.group, 32) }

// A stager is the sink that puts a step's rows on a stage.
type stager struct {
	*step
	stage *stage
}

func (s stager) take(c codes) {
	if !c.at.consecutive() || c.shift != 0 {
		panic("staged codes must be in order")
	}
	if c.negate != nil {
		c.v = c.negate(c.v)
	}
	if s.zero != 0 {
		c.v = s.AddBytes(c.v, s.everyByte(-s.zero))
	}
	s.Store(s.stage.codes.At(c.at[0]*pair+16*s.firstRow), c.v)
}

func (s stager) takeScales(scales, offsets []vec.V) {
	for kind, vectors := range [][]vec.V{scales, offsets} {
		for i := 0; i < s.weights/s.stage.unit()/4 && vectors != nil; i++ {
			s.StoreParts(func(part int) vec.Mem {
				return s.stage.floats.At((s.firstRow+part)*stagedRow + kind*stagedOffsets + 16*i)
			}, vectors[i%len(vectors)])
		}
	}
	s.stage.hasOffsets = offsets != nil
}

func (stager) finish() {}

// eachVector loops over the step, and moves the pointers on by a float for each weight.
func (s *stage) eachVector(pointers []vec.R, use func(row, at int, codes, scale vec.V, offset vec.Src)) {
	const turn = 32
	from, floats := s.Address(s.codes), s.Address(s.floats)
	eachUnit := func(row, first int) {
		side := floats.At(row*stagedRow + 4*first/s.unit())
		scale := s.Broadcast(side)
		var offset vec.Src
		if s.hasOffsets {
			offset = s.Broadcast(side.At(stagedOffsets))
		}
		for at := first; at < first+s.unit(); at += 16 {
			for i, v := range s.LoadSixteen(from.At(at*pair + 16*row)) {
				use(row, 4*at+i*s.Bytes, s.ToFloat(v), scale, offset)
			}
		}
	}
	s.Repeat(s.Int(s.weights/turn), func() {
		for row := range pair {
			for first := 0; first < turn; first += s.unit() {
				s.Widest(func() { eachUnit(row, first) })
			}
		}
		s.Advance(from, turn*pair)
		s.Advance(floats, 4*turn/s.unit())
		for _, p := range pointers {
			s.Advance(p, 4*turn)
		}
	})
}
