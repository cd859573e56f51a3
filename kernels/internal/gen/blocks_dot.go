package main

import (
	"maps"
	"slices"

	"qeval/kernels/internal/vec"
)

// int8Kernel multiplies codes by 8-bit activations as they are unpacked, in whatever order that is.
func (f *blockFormat) int8Kernel(k *vec.Kernel) {
	k.NeedMultiple(k.Arg("lanes"), k.Lanes)
	dst, passRows := k.Arg("dst"), f.int8Rows(k)
	kept := &step{Kernel: k, held: map[vec.Mem]vec.V{}}
	for _, mask := range f.masks {
		kept.everyByte(mask)
	}
	f.eachRow(k, passRows, func() (func([]*step), func()) {
		dots := make([]*dot, passRows/k.Parts())
		for i := range dots {
			dots[i] = &dot{sums: []vec.V{k.Zero()}, partials: map[int]*partial{}, wides: map[int]vec.V{}}
			// With no other vector of rows to work on, a step would wait for the additions to a single sum.
			if f.onePair || k.Wide {
				dots[i].sums = append(dots[i].sums, k.Zero())
			}
		}
		body := func(steps []*step) {
			for i, s := range steps {
				dots[i].step, s.sink, s.anyOrder = s, dots[i], true
			}
			k.Interleave(len(dots)*len(dots[0].sums)+len(f.masks), func() { f.unpackAll(steps, kept.held) })
		}
		return body, func() {
			out, gap := k.Clone(dst), k.Arg("dstGap")
			for _, d := range dots {
				total := k.SumParts(addAll(k, d.sums))
				for part := range k.Parts() {
					if part > 0 {
						total = k.NextPart(total)
					}
					k.StoreFirst(out.At(0), total)
					k.AdvanceBy(out, gap)
				}
			}
			k.Advance(dst, 4)
		}
	})
}

// A dot sums a step's products. Every four neighbouring codes belong to one group, and vectors
// whose groups lie alike are summed as integers, so that their scales are applied once.
type dot struct {
	*step
	sums  []vec.V
	order []byte
	// scales are the groups' scales times their activations' scales.
	scales []vec.V
	// multiples replace scales on amd64, in formats whose scales are whole multiples of one float.
	multiples *wholeScales

	// laneGroups is the group of each lane of the partials. They, and the sums in int32, are kept by the shift of their codes.
	laneGroups    [4]int
	partials      map[int]*partial
	wides         map[int]vec.V
	laneMultiples *vec.V
}

// A partial is a sum, in int16 or int32, that cannot pass bound.
type partial struct {
	v     vec.V
	bound int
}

// After its codes, an 8-bit record has these fields for each group. Package kernels says what they hold.
const activationScales, activationSums, activationBiases, activationWords = 0, 1, 2, 3

func (d *dot) recorded(field, vector int) vec.Src {
	offset := d.weights + field*4*max(4, d.groups()) + 16*vector
	switch {
	case d.NEON:
		// There are too few registers to keep these for the other row.
		return d.record.At(recordHeader + offset)
	case d.inverts():
		offset += d.weights
	}
	return d.inRecord(offset)
}

// inRecord finds 16 bytes of a record, for every part.
func (d *dot) inRecord(offset int) vec.Src {
	if d.Wide {
		return d.LoadEveryPart(d.record.At(recordHeader + offset))
	}
	if d.NEON || d.broadcasts {
		return d.loadOnce(d.record.At(recordHeader + offset))
	}
	return d.record.At(recordHeader + 2*offset)
}

// inverts says that the activations come as magnitudes, and as masks that invert the codes where they were negative.
// One factor of amd64's byte product is unsigned, and inverting, unlike negating, suits the code -128 too.
func (d *dot) inverts() bool { return d.signed && !d.NEON }

var (
	multiplyBytes = vec.Op{AVX2: "VPMADDUBSW"}
	multiplyWords = vec.Op{AVX2: "VPMADDWD"}
)

func (d *dot) nextSum() vec.V {
	slices.Reverse(d.sums)
	return d.sums[0]
}

func (d *dot) takeScales(scales, offsets []vec.V) {
	for i, scale := range scales {
		d.scales = append(d.scales, d.Mul(scale, d.recorded(activationScales, i)))
		if offsets != nil {
			d.MulAdd(d.nextSum(), offsets[i], d.recorded(activationSums, i))
		}
		if d.zero != 0 || d.inverts() {
			d.MulAdd(d.nextSum(), scale, d.recorded(activationBiases, i))
		}
	}
}

func (d *dot) takeMultiples(scales wholeScales, minimums *wholeScales) {
	overWords := func(words []vec.V) vec.V {
		total := d.Binary(multiplyWords, words[0], d.recorded(activationWords, 0))
		if len(words) > 1 {
			total = d.AddInt(total, d.Binary(multiplyWords, words[1], d.recorded(activationWords, 1)))
		}
		return total
	}
	unit := d.recorded(activationScales, 0)
	scales.factor, d.multiples = d.Mul(scales.factor, unit), &scales
	switch {
	case minimums != nil:
		d.MulSub(d.nextSum(), d.Mul(minimums.factor, unit), d.ToFloat(overWords(minimums.words)))
	case d.inverts():
		d.addWide(0, overWords(scales.words))
	case d.zero != 0:
		d.addWide(0, d.Binary(vec.Op{AVX2: "VPMULLD"}, overWords(scales.words), d.Bits(uint32(-d.zero))))
	}
}

func (d *dot) take(c codes) {
	var groups [4]int
	first := len(d.order)
	for j, weight := range c.at {
		if j%4 > 0 && groups[j/4] != weight/d.group {
			panic("a lane's codes must share a group")
		}
		groups[j/4], d.order = weight/d.group, append(d.order, byte(weight))
	}
	if groups != d.laneGroups {
		d.closeGroups()
		d.laneGroups, d.laneMultiples = groups, nil
	}
	x := d.inRecord(first)
	if c.negate != nil {
		x = c.negate(d.Load(x))
	}
	bound := 2 * 127 * d.largest << c.shift
	if d.inverts() {
		inverted := d.Xor(c.v, d.inRecord(d.weights+first))
		c.v, x, bound = d.Load(x), inverted, 2*127*128
	}
	if d.sumsWords() {
		d.addPartial(c.shift, partial{d.Binary(multiplyBytes, c.v, x), bound})
		return
	}
	if p := d.partials[c.shift]; p != nil && d.multiples != nil && p.bound+2*bound >= 1<<15 {
		d.retire(c.shift)
	}
	if d.partials[c.shift] == nil {
		d.partials[c.shift] = &partial{v: d.Zero()}
	}
	d.partials[c.shift].bound += 2 * bound
	d.DotBytes(d.partials[c.shift].v, c.v, d.Load(x))
}

// sumsWords says that partials are in int16. AVX-512 can sum in int32, but multiples take only the low words
// of such sums, which pays where those hold the products of two vectors.
func (d *dot) sumsWords() bool {
	return !d.NEON && (!d.Wide || d.multiples != nil && (d.signed || 8*127*d.largest >= 1<<15))
}

func (d *dot) addPartial(shift int, p partial) {
	if old := d.partials[shift]; old != nil && old.bound+p.bound >= 1<<15 {
		d.retire(shift)
	} else if old != nil {
		p = partial{d.AddPairs(old.v, p.v), old.bound + p.bound}
	}
	d.partials[shift] = &p
}

// retire moves a partial on to 32 bits, or without multiples a shifted one to the plain one.
func (d *dot) retire(shift int) {
	p := d.partials[shift]
	delete(d.partials, shift)
	switch {
	case d.multiples != nil:
		if d.laneMultiples == nil {
			d.laneMultiples = new(d.multiplesOfLanes())
		}
		if sum, ok := d.wides[shift]; ok && d.Wide {
			d.Into(vec.Op{AVX2: "VPDPWSSD"}, sum, p.v, *d.laneMultiples)
		} else {
			d.addWide(shift, d.Binary(multiplyWords, p.v, *d.laneMultiples))
		}
	case !d.sumsWords():
		d.addWide(shift, p.v)
	case shift > 0:
		d.addPartial(0, partial{d.ShiftWordsSigned(p.v, shift), p.bound >> shift})
	case d.signed:
		// Every product comes this way, so the ones deserve a register.
		d.addWide(0, d.Binary(multiplyWords, p.v, d.everyWord(1)))
	default:
		d.addWide(0, d.Binary(multiplyWords, p.v, d.Bits(0x00010001)))
	}
}

func (d *dot) addWide(shift int, v vec.V) {
	if old, ok := d.wides[shift]; ok {
		v = d.AddInt(old, v)
	}
	d.wides[shift] = v
}

func (d *dot) multiplesOfLanes() vec.V {
	partialSize := 4
	if d.sumsWords() {
		partialSize = 2
	}
	if d.multiples.bytes == nil {
		return d.ofLanes(d.multiples.words, 2, partialSize)
	}
	return d.ofLanes([]vec.V{*d.multiples.bytes}, 1, partialSize)
}

// ofLanes fills each lane with its group's item, from one or two of the vectors, whose items have the given size.
// It pads the item with zeros to a width of 2 or 4 bytes.
func (d *dot) ofLanes(vectors []vec.V, size, width int) vec.V {
	perVector := 16 / size
	from := func(vector int) vec.V {
		return d.Rearrange(vectors[vector], func(j int) int {
			if d.laneGroups[j/4]/perVector != vector || j%width >= size {
				return none
			}
			return d.laneGroups[j/4]%perVector*size + j%size
		})
	}
	if first, last := d.laneGroups[0]/perVector, d.laneGroups[3]/perVector; first != last {
		return d.Or(from(first), from(last))
	}
	return from(d.laneGroups[0] / perVector)
}

func (d *dot) closeGroups() {
	for len(d.partials) > 0 {
		d.retire(slices.Max(slices.Collect(maps.Keys(d.partials))))
	}
	if d.multiples == nil && len(d.wides) > 0 {
		scale := d.scales[0]
		if d.groups() > 1 {
			scale = d.ofLanes(d.scales, 4, 4)
		}
		d.closeWides(scale)
	}
}

func (d *dot) closeWides(scale vec.V) {
	for _, shift := range slices.Sorted(maps.Keys(d.wides)) {
		if shift > 0 {
			d.addWide(0, d.ShiftRightSigned(d.wides[shift], shift))
		}
	}
	d.MulAdd(d.nextSum(), d.ToFloat(d.wides[0]), scale)
	clear(d.wides)
}

func (d *dot) finish() {
	d.closeGroups()
	if d.multiples != nil {
		d.closeWides(d.multiples.factor)
	}
	found := reading{string(d.order), d.zero, d.signed}
	for wide, known := range d.readings {
		if known.zero != found.zero || known.signed != found.signed || wide == d.Wide && known.order != found.order {
			panic("the instruction sets read their activations differently")
		}
	}
	d.readings[d.Wide] = found
}
