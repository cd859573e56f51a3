package ggml

import (
	"slices"

	"github.com/x448/float16"
)

// RowScaled is iq2_xxs with one f16 at the start of each row, in place of one at the start of each block.
// The two bytes before a block's codes then belong to something else, but its fields lie where they did.
type RowScaled struct{ Blocks *Format }

const halfBytes = 2

// Size is the number of bytes that a row takes.
func (r RowScaled) Size(cols int) int {
	return halfBytes + cols/r.Blocks.Weights*(r.Blocks.Bytes-halfBytes)
}

func (r RowScaled) block(row []byte, b int) []byte {
	return row[b*(r.Blocks.Bytes-halfBytes):][:r.Blocks.Bytes]
}

// Encode sets dst to the rows of values.
func (r RowScaled) Encode(dst []byte, values, importance []float32, cols int) error {
	f, blocks := r.Blocks, make([]byte, r.Blocks.Size(cols))
	for row := range slices.Chunk(values, cols) {
		var d float32
		_ = f.eachBatch(blocks, row, orEven(importance), func(j *job) error {
			j.explore()
			j.chooseFactors(&j.d, j.scale, &j.best.Steps)
			d = max(d, slices.Max(j.d[:j.blocks]))
			return nil
		})
		var sums balance
		err := f.eachBatch(blocks, row, orEven(importance), func(j *job) error {
			j.explore()
			j.d = filled(d)
			err := j.settle()
			sums.add(j, 0, j.groups)
			return err
		})
		stored := float16.Fromfloat32(float16.Fromfloat32(d).Float32() * sums.gain(f.plan.boost))
		if err != nil || !stored.IsFinite() {
			return errScale
		}
		le.PutUint16(dst, stored.Bits())
		dst = dst[halfBytes:]
		for block := range slices.Chunk(blocks, f.Bytes) {
			dst = dst[copy(dst, block[halfBytes:]):]
		}
	}
	return nil
}

// Decode fills dst from the rows at the start of src.
func (r RowScaled) Decode(dst []float32, src []byte, cols int) {
	blocks := make([]byte, r.Blocks.Size(cols))
	for ; len(dst) > 0; dst, src = dst[cols:], src[r.Size(cols):] {
		for b := range cols / r.Blocks.Weights {
			block := blocks[b*r.Blocks.Bytes:]
			copy(block, r.block(src, b))
			copy(block, src[:halfBytes])
		}
		r.Blocks.Dequantize(dst[:cols], blocks)
	}
}

// Round is Format.Round.
func (r RowScaled) Round(row []byte, column int, values, importance []float32) {
	f := r.Blocks
	block, i := r.block(row, column/f.Weights), column%f.Weights
	f.grid.round(block, i, f.scale.under(float16.Frombits(le.Uint16(row)).Float32(), block, i/f.group), 0, values, importance)
}
