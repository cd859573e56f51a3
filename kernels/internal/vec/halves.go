package vec

// The operations of this file bring f16 scales into the parts of a vector, as float32.

// LoadHalfItems converts count values, at most 4 and stride bytes apart, into the first lanes of each part.
// It may read anything from the first up to size bytes on.
func (k *Kernel) LoadHalfItems(count, stride, size int, first func(part int) Mem) V {
	v := k.Zero()
	for part := range k.Parts() {
		for item := 0; item < count; item++ {
			switch m := first(part).At(item * stride); {
			case k.NEON:
				k.loadLane(v, 'H', item, m)
			case !k.Wide:
				k.Emit("VPINSRW $%v, %v, %[3]v, %[3]v", 4*part+item, m, v.Low())
			case size-item*stride < k.Bytes:
				k.Emit("VPBROADCASTW %v, %v, %v", m, k.ConstantMask(1<<(4*part+item)), v.Half())
			default:
				// One permutation takes all the items within a vector's reach.
				reach, skipped := min(count-item, (k.Bytes-2)/stride+1), item
				words := k.EveryPart(func(j int) int { return (j/2%4 - skipped) * stride / 2 * (1 - j%2) })
				k.Emit("VPERMW %v, %v, %v, %v", m, k.Constant(words), k.ConstantMask((1<<reach-1)<<(4*part+item)), v)
				item += reach - 1
			}
		}
	}
	return k.fromHalves(v)
}

// SpreadHalves fills each part with one value.
func (k *Kernel) SpreadHalves(at func(part int) Mem) V {
	first := k.Vector()
	switch {
	case k.NEON:
		k.Emit("VLD1R (%v), [%v]", k.Address(at(0)), first.As("H4"))
	case k.Wide:
		k.Emit("VPBROADCASTW %v, %v", at(0), first.Half())
		for part := 1; part < k.Parts(); part++ {
			k.Emit("VPBROADCASTW %v, %v, %v", at(part), k.ConstantMask(15<<(4*part)), first.Half())
		}
	default:
		second := k.Vector()
		k.Emit("VPBROADCASTW %v, %v", at(0), first.Low())
		k.Emit("VPBROADCASTW %v, %v", at(1), second.Low())
		k.Emit("VPBLENDD $12, %v, %[2]v, %[2]v", second.Low(), first.Low())
	}
	return k.fromHalves(first)
}

// FirstHalves converts the first four values of each part.
func (k *Kernel) FirstHalves(a V) V {
	if k.NEON {
		return k.fromHalves(a)
	}
	return k.fromHalves(k.gatherEights(a, 0))
}

// LastHalves converts the last four values of each part.
func (k *Kernel) LastHalves(a V) V {
	if k.NEON {
		return k.Unary(Op{"", "fcvtl2", 0x4e217800}, a)
	}
	return k.fromHalves(k.gatherEights(a, 1))
}

// gatherEights moves the first or the second 8 bytes of every part to the start.
func (k *Kernel) gatherEights(a V, second byte) V {
	if k.Wide {
		return k.Binary(Op{AVX2: "VPERMQ"}, k.Unary(Op{AVX2: "VPMOVZXBQ"}, k.Table([]byte{second, 2 + second, 4 + second, 6 + second, 7: 0})), a)
	}
	return k.Unary(Op{AVX2: []string{"VPERMQ $8,", "VPERMQ $13,"}[second]}, a)
}
