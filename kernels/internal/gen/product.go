package main

import "qeval/kernels/internal/vec"

func init() {
	const multiplying = "dst *float32, stride int, inputs, panel *int16, panels, gap, tiles, depth, keep int, next *int16, nextStep int"
	families["product"] = []vec.Function{
		{Name: "RoundBlock", Parameters: "dst *int16, stride int, x []float32, limit float32, step *float32, correction *int32", Body: roundBlock, Wide: true},
		{Name: "MultiplyBlock", Parameters: multiplying, Body: multiplyBlock, Wide: true},
	}
}

// The sizes of kernels/product.go.
const (
	tileTokens = 4
	panelWidth = 16
	chunkDepth = 16
)

func roundBlock(k *vec.Kernel) {
	x := k.Arg("x")
	squares, largest := zeros(k, chunkDepth/k.Lanes), zeros(k, chunkDepth/k.Lanes)
	p := k.Clone(x)
	k.Loop(k.Len("x"), chunkDepth, func() {
		for i := range squares {
			v := k.Load(p.At(i * k.Bytes))
			k.MulAdd(squares[i], v, v)
			k.Set(largest[i], k.Max(largest[i], k.Abs(v)))
		}
		k.Advance(p, 4*chunkDepth)
	})
	byNorm := k.Mul(k.Sqrt(k.ReduceAll(squares, k.Add)), k.Const(1.0/46300))
	byLargest := k.Div(k.ReduceAll(largest, k.Max), k.FloatArg("limit"))
	// The norm comes last, so that a NaN survives.
	step := k.Max(k.Max(byLargest, k.Const(1e-20)), byNorm)
	k.StoreFirst(k.Arg("step").At(0), step)

	inverse := k.Div(k.Load(k.Const(1)), step)
	dst, stride, twice := k.Arg("dst"), k.Shifted(k.Arg("stride"), 1), k.PairSums()
	k.Loop(k.Len("x"), chunkDepth, func() {
		for at := 0; at < 4*chunkDepth; at += 2 * k.Bytes {
			rounded := func(i int) vec.V { return k.ToInt(k.Mul(inverse, x.At(at+i*k.Bytes))) }
			codes := k.StoreInt16(dst.At(at/2), rounded)
			twice.Multiply(codes, k.SwapPairs(codes))()
		}
		k.Advance(x, 4*chunkDepth)
		k.AdvanceBy(dst, stride)
	})
	// Halve a signed sum with an unsigned shift.
	sum := k.Reduce(twice.Total(), k.AddInt)
	k.StoreFirst(k.Arg("correction").At(0), k.Or(k.ShiftRight(sum, 1), k.And(sum, k.Bits(1<<31))))
}

// passVectors is how many vectors of weight rows a pass takes: two panels in AVX-512, one in AVX2, and half of one in NEON.
const passVectors = 2

// A productPass multiplies some tiles of tokens by weight rows, with the sums in registers.
type productPass struct {
	*vec.Kernel
	tiles int
}

// winograd says whether a token goes by Winograd's inner product. AVX-512 adds as it multiplies,
// so there one token in four goes plainly, which keeps the adders and the multipliers equally busy.
func (p productPass) winograd(token int) bool { return !p.Wide || token%4 > 0 }

// multiplyBlock takes one panel, or in AVX-512 two that are gap bytes apart.
func multiplyBlock(k *vec.Kernel) {
	k.NeedMultiple(k.Arg("panels"), passVectors)
	dst, inputs, next, tiles := k.Arg("dst"), k.Arg("inputs"), k.Arg("next"), k.Arg("tiles")
	pass := productPass{k, max(1, k.Lanes/8)}
	keep := k.Spare(k.Greater(k.ToFloat(k.Splat(k.FromRegister(k.Arg("keep")))), k.Const(0)))
	for ; pass.tiles > 0; pass.tiles-- {
		k.Loop(tiles, pass.tiles, func() {
			var end, below vec.R
			// NEON takes a panel in two halves.
			for column := 0; column < 4*panelWidth; column += passVectors * k.Bytes {
				end, below = pass.run(dst, inputs, next, column, keep)
			}
			k.Assign(inputs, end)
			k.Assign(dst, below)
		})
	}
}

// run starts at a byte of the outputs' rows, and returns the next pass's inputs and outputs.
func (p productPass) run(dst, inputs, next vec.R, column int, keep vec.Src) (end, below vec.R) {
	out, stride := p.Address(dst.At(column)), p.Shifted(p.Arg("stride"), 2)
	sums := make([][passVectors]vec.PairSums, p.tiles*tileTokens)
	for t := range sums {
		for at := 0; at < passVectors*p.Bytes; at += 64 {
			p.Prefetch(out.At(at))
		}
		p.AdvanceBy(out, stride)
		sums[t] = [...]vec.PairSums{p.PairSums(), p.PairSums()}
	}
	tiles, panels := p.operands(inputs, column)
	nextStep, gap := p.Arg("nextStep"), p.Arg("gap")
	p.Loop(p.Arg("depth"), chunkDepth, func() {
		for quad := range chunkDepth / 4 {
			p.multiplyQuad(sums, tiles, panels, quad)
		}
		for range p.tiles {
			if p.Prefetch(next.At(0)); len(panels) > 1 {
				p.Prefetch(p.Indexed(next, gap, 1))
			}
			p.AdvanceBy(next, nextStep)
		}
		for _, tile := range tiles {
			p.Advance(tile, 2*chunkDepth*tileTokens)
		}
		for _, panel := range panels {
			p.Advance(panel, 2*chunkDepth*panelWidth)
		}
	})
	end = p.Address(tiles[p.tiles-1].At(8 * tileTokens))

	tiles, panels = p.operands(inputs, column)
	out, stride = p.Address(dst.At(column)), p.Shifted(p.Arg("stride"), 2)
	for t := range sums {
		header := tiles[t/tileTokens].At(t % tileTokens * 4)
		step, correction := p.Broadcast(header), p.Broadcast(header.At(4*tileTokens))
		for i, sum := range sums[t] {
			exact, steps := sum.Total(), p.column(panels, i)
			if p.winograd(t) {
				exact = p.SubInt(p.SubInt(exact, correction), steps.At(4*panelWidth))
			}
			total := p.And(p.Load(out.At(i*p.Bytes)), keep)
			p.MulAdd(total, p.Mul(p.ToFloat(exact), steps), step)
			p.Store(out.At(i*p.Bytes), total)
		}
		p.AdvanceBy(out, stride)
	}
	return end, p.Address(out.At(-column))
}

// operands points at the headers of the tiles and of the panels.
func (p productPass) operands(inputs vec.R, column int) (tiles, panels []vec.R) {
	tileBytes := p.Shifted(p.Arg("depth"), 3)
	p.Advance(tileBytes, 8*tileTokens)
	tiles = spaced(p.Kernel, p.Clone(inputs), tileBytes, p.tiles)
	return tiles, spaced(p.Kernel, p.Address(p.Arg("panel").At(column)), p.Arg("gap"), max(1, passVectors*p.Lanes/panelWidth))
}

func (p productPass) column(panels []vec.R, vector int) vec.Mem {
	return panels[vector*p.Lanes/panelWidth].At(vector * p.Lanes % panelWidth * 4)
}

// multiplyQuad takes four inputs of each token.
func (p productPass) multiplyQuad(sums [][passVectors]vec.PairSums, tiles, panels []vec.R, quad int) {
	var low, high [passVectors]vec.V
	for i := range passVectors {
		codes := p.column(panels, i).At(8 * panelWidth * (1 + quad))
		low[i], high[i] = p.Load(codes), p.Load(codes.At(4*panelWidth))
	}
	for t := range sums {
		codes := tiles[t/tileTokens].At(8*tileTokens + t%tileTokens*2*chunkDepth + 8*quad)
		aHigh, aLow := p.Broadcast(codes.At(4)), p.Broadcast(codes)
		if !p.winograd(t) {
			for i, sum := range sums[t] {
				sum.Multiply(low[i], aLow)()
				sum.Multiply(high[i], aHigh)()
			}
			continue
		}
		x0, y0 := p.AddPairs(low[0], aHigh), p.AddPairs(high[0], aLow)
		x1, y1 := p.AddPairs(low[1], aHigh), p.AddPairs(high[1], aLow)
		add0, add1 := sums[t][0].Multiply(x0, y0), sums[t][1].Multiply(x1, y1)
		add0()
		add1()
	}
}
