package main

import (
	"maps"
	"slices"

	"qeval/kernels/internal/vec"
)

// int8Kernel multiplies codes by 8-bit activations as they are unpacked, in whatever order that is.
func (f *blockFormat) int8Kernel(k *vec.Kernel) {
	dst := spaced(k, k.Arg("dst"), k.Arg("dstGap"), k.Parts())
	kept := &step{Kernel: k, held: map[string]vec.V{}}
	for _, mask := range f.masks {
		kept.everyByte(mask)
	}
	f.eachRow(k, func() (func(*step), func()) {
		sums := [2]vec.V{k.Zero(), k.Zero()}
		body := func(s *step) {
			d := &dot{step: s, sums: sums, partials: map[int]*partial{}}
			s.sink, s.anyOrder, f.order = d, true, nil
			maps.Copy(s.held, kept.held)
			k.Interleave(len(sums)+len(f.masks), func() {
				f.unpack(s)
				d.finish()
			})
		}
		return body, func() {
			total := k.SumParts(k.Add(sums[0], sums[1]))
			for part, p := range dst {
				if part > 0 {
					total = k.SecondPart(total)
				}
				k.StoreFirst(p.At(0), total)
				k.Advance(p, 4)
			}
		}
	})
}

// A dot sums a step's products. Every four neighbouring codes belong to one group, and vectors
// whose groups lie alike are summed as integers, so that their scales are applied once.
type dot struct {
	*step
	sums [2]vec.V
	// scales are the groups' scales times their activations' scales.
	scales []vec.V
	// factor and multiples replace scales on amd64, in formats whose scales are whole multiples of one float.
	factor    vec.V
	multiples []vec.V

	// laneGroups is the group of each lane of the partials, which are kept by the shift of their codes.
	laneGroups          [4]int
	partials            map[int]*partial
	wide, laneMultiples *vec.V
}

// A partial is a sum in int16 that cannot pass bound, or on arm64 in int32.
type partial struct {
	v     vec.V
	bound int
}

// The 8-bit records hold a step's codes, then for each group the activations' scale,
// the sum of the rounded activations, and the sum of their codes in 16 bits.
func (d *dot) recorded(field, vector int) vec.Mem {
	return d.inRecord(d.weights + field*4*max(4, d.groups()) + 16*vector)
}

// inRecord finds 16 bytes of a record, which holds them once for each part so that they need no broadcast.
func (d *dot) inRecord(offset int) vec.Mem { return d.record.At(recordHeader + offset*d.Parts()) }

const activationScales, activationSums, activationCodeSums = 0, 1, 2

var (
	absoluteBytes = vec.Op{AVX2: "VPABSB"}
	multiplyBytes = vec.Op{AVX2: "VPMADDUBSW"}
	multiplyWords = vec.Op{AVX2: "VPMADDWD"}
)

// nextSum alternates the sums, so that each waits for half as many additions.
func (d *dot) nextSum() vec.V {
	d.sums[0], d.sums[1] = d.sums[1], d.sums[0]
	return d.sums[0]
}

func (d *dot) takeScales(scales, offsets []vec.V) {
	for i, scale := range scales {
		d.scales = append(d.scales, d.Mul(scale, d.recorded(activationScales, i)))
		if offsets != nil {
			d.MulAdd(d.nextSum(), offsets[i], d.recorded(activationSums, i))
		}
		if d.zero > 1 {
			scale = d.Mul(scale, d.Const(float32(d.zero)))
		}
		if d.zero > 0 {
			d.MulSub(d.nextSum(), scale, d.recorded(activationSums, i))
		}
	}
}

func (d *dot) takeMultiples(scales wholeScales, minimums *wholeScales) {
	overCodeSums := func(words []vec.V) vec.V {
		total := d.Binary(multiplyWords, words[0], d.recorded(activationCodeSums, 0))
		if len(words) > 1 {
			total = d.AddInt(total, d.Binary(multiplyWords, words[1], d.recorded(activationCodeSums, 1)))
		}
		return total
	}
	unit := d.recorded(activationScales, 0)
	d.factor, d.multiples = d.Mul(scales.factor, unit), scales.words
	if minimums != nil {
		d.MulSub(d.nextSum(), d.Mul(minimums.factor, unit), d.ToFloat(overCodeSums(minimums.words)))
	}
	if d.zero != 0 {
		d.addWide(d.Binary(vec.Op{AVX2: "VPMULLD"}, overCodeSums(scales.words), d.Bits(uint32(-d.zero))))
	}
}

func (d *dot) take(c codes) {
	var groups [4]int
	var x vec.Src = d.inRecord(len(d.order))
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
	if c.signs != nil {
		x = d.SignBytes(d.Load(x), *c.signs)
	}
	if d.NEON {
		if d.partials[0] == nil {
			d.partials[0] = &partial{v: d.Zero()}
		}
		d.DotBytes(d.partials[0].v, c.v, d.Load(x))
		return
	}
	if d.signed && d.largest < 128 {
		c.v, x = d.Unary(absoluteBytes, x), d.SignBytes(c.v, x)
	} else if d.signed {
		// The code -128 cannot be negated.
		c.v, x = d.Unary(absoluteBytes, c.v), d.SignBytes(d.Load(x), c.v)
	}
	d.addPartial(c.shift, partial{d.Binary(multiplyBytes, c.v, x), 2 * 127 * d.largest << c.shift})
}

func (d *dot) addPartial(shift int, p partial) {
	if old := d.partials[shift]; old != nil && old.bound+p.bound >= 1<<15 {
		d.retire(shift)
	} else if old != nil {
		p = partial{d.AddPairs(old.v, p.v), old.bound + p.bound}
	}
	d.partials[shift] = &p
}

// retire moves a partial on: a shifted one to the plain one, and that to 32 bits.
func (d *dot) retire(shift int) {
	p := d.partials[shift]
	delete(d.partials, shift)
	switch {
	case d.NEON:
		d.addWide(p.v)
	case shift > 0:
		d.addPartial(0, partial{d.ShiftWordsSigned(p.v, shift), p.bound >> shift})
	case d.multiples != nil:
		if d.laneMultiples == nil {
			d.laneMultiples = new(d.ofLanes(d.multiples, 2))
		}
		d.addWide(d.Binary(multiplyWords, p.v, *d.laneMultiples))
	default:
		d.addWide(d.Binary(multiplyWords, p.v, d.Bits(0x00010001)))
	}
}

func (d *dot) addWide(v vec.V) {
	if d.wide != nil {
		v = d.AddInt(*d.wide, v)
	}
	d.wide = &v
}

// ofLanes fills each lane with its group's item, from vectors of items of the given size.
func (d *dot) ofLanes(vectors []vec.V, size int) vec.V {
	perVector := 16 / size
	return d.pick(vectors[d.laneGroups[0]/perVector], func(j int) int { return d.laneGroups[j/4]%perVector*size + j%size })
}

func (d *dot) closeGroups() {
	for len(d.partials) > 0 {
		d.retire(slices.Max(slices.Collect(maps.Keys(d.partials))))
	}
	if d.multiples == nil && d.wide != nil {
		scale := d.scales[0]
		if d.groups() > 1 {
			scale = d.ofLanes(d.scales, 4)
		}
		d.MulAdd(d.nextSum(), d.ToFloat(*d.wide), scale)
		d.wide = nil
	}
}

func (d *dot) finish() {
	d.closeGroups()
	if d.multiples != nil {
		d.MulAdd(d.nextSum(), d.ToFloat(*d.wide), d.factor)
	}
}
