package main

import "qeval/kernels/internal/vec"

func init() {
	families["quarters"] = []vec.Function{
		{Name: "PackQuarters", Parameters: "dst, codes []byte, width int", Body: byQuarterWidth(packQuarters)},
		{Name: "TernaryQuarters", Parameters: "dst []float32, src []byte, width int, scale float32", Body: byQuarterWidth(ternaryQuarters)},
	}
}

// byQuarterWidth generates a body for each of the two sizes of block, which have 16 or 32 bytes.
func byQuarterWidth(body func(k *vec.Kernel, width int)) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		narrow, end := k.Label(), k.Label()
		k.JumpIfBelow(k.Arg("width"), 32, narrow)
		body(k, 32)
		k.Jump(end)
		k.Mark(narrow)
		body(k, 16)
		k.Mark(end)
	}
}

func packQuarters(k *vec.Kernel, width int) {
	dst, codes := k.Arg("dst"), k.Arg("codes")
	k.Loop(k.Len("dst"), width, func() {
		for at := 0; at < width; at += 16 {
			packed := k.LoadEveryPart(codes.At(at))
			for quarter := 1; quarter < 4; quarter++ {
				packed = k.Or(k.ShiftLeft(packed, 2), k.LoadEveryPart(codes.At(at+quarter*width)))
			}
			k.StoreLow16(dst.At(at), packed)
		}
		k.Advance(codes, 4*width)
		k.Advance(dst, width)
	})
}

func ternaryQuarters(k *vec.Kernel, width int) {
	dst, src, scale := k.Arg("dst"), k.Arg("src"), k.FloatArg("scale")
	mask, one := k.Load(k.Bits(3)), k.Load(k.Bits(1))
	k.Loop(k.Len("src"), width, func() {
		for at := 0; at < width; at += k.Lanes {
			packed := loadSignedItems(k, src.At(at), 8)
			for quarter := 3; quarter >= 0; quarter-- {
				k.Store(dst.At(4*(at+quarter*width)), k.Mul(k.ToFloat(k.SubInt(k.And(packed, mask), one)), scale))
				if quarter > 0 {
					packed = k.ShiftRight(packed, 2)
				}
			}
		}
		k.Advance(dst, 16*width)
		k.Advance(src, width)
	})
}
