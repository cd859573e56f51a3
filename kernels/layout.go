package kernels

import "qeval/kernels/internal/asm"

// maxBlock is the most weights in any layout's block.
const maxBlock = 256

// A Layout says what the bytes of a block format mean. Every weight is scale*code + offset,
// where the code fits a signed byte and a group of neighbours shares the scale and the offset.
type Layout struct {
	// Name is the format's name in lower case.
	Name string
	// Weights and Bytes are the size of one block.
	Weights, Bytes int

	group      int
	hasOffsets bool
	// unpack is the format's specification.
	unpack func(b *block, src []byte)

	kernels *asm.Block
	tables  pointTables
	// everyStep is the record that dequantizing repeats.
	everyStep []byte
}

func init() {
	for _, l := range Layouts() {
		l.kernels = asm.Blocks[l.Name]
		l.everyStep = le.AppendUint32(nil, uint32(l.kernels.Bytes))
	}
}

// block is one unpacked block.
type block struct {
	codes           [maxBlock]int8
	scales, offsets [maxBlock / 16]float32
}

// Dequantize fills dst, a whole number of blocks, from the blocks at the start of src.
func (l *Layout) Dequantize(dst []float32, src []byte) {
	if l.dequantizeSteps(dst, src) {
		return
	}
	var b block
	for ; len(dst) > 0; dst, src = dst[l.Weights:], src[l.Bytes:] {
		l.unpack(&b, src[:l.Bytes])
		for g := range l.Weights / l.group {
			out := dst[g*l.group:][:l.group]
			for i, code := range b.codes[g*l.group:][:l.group] {
				out[i] = b.scales[g] * float32(code)
			}
			if l.hasOffsets {
				for i := range out {
					out[i] += b.offsets[g]
				}
			}
		}
	}
}

// field returns the n bits of x that start at bit p.
func field[T uint8 | uint16 | uint32](x T, p, n int) int { return int(x>>p) & (1<<n - 1) }

// nibble returns the k-th four bits of src, counting from the lowest.
func nibble(src []byte, k int) int { return field(src[k/2], 4*(k%2), 4) }

// split reads fields of n bits from runs of width bytes. A run's lowest fields come first.
func split(codes []int8, src []byte, width, n int) {
	for ; len(codes) > 0; src = src[width:] {
		for p := 0; p < 8; p, codes = p+n, codes[width:] {
			for i, x := range src[:width] {
				codes[i] = int8(field(x, p, n))
			}
		}
	}
}

func subtract(codes []int8, zero int8) {
	for i := range codes {
		codes[i] -= zero
	}
}

func translate(codes []int8, levels *[16]int8) {
	for i, code := range codes {
		codes[i] = levels[code&15]
	}
}

// Layouts lists GGML's quantized types.
func Layouts() []*Layout {
	return []*Layout{
		Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4NL, MXFP4, NVFP4, Q1_0, Q2_0,
		Q2K, Q3K, Q4K, Q5K, Q6K, IQ4XS, TQ1_0, TQ2_0,
		IQ1S, IQ1M, IQ2XXS, IQ2XS, IQ2S, IQ3XXS, IQ3S,
	}
}
