package kernels

import (
	"math"
	"strconv"

	"qeval/kernels/internal/asm"
)

// Activations is a vector made ready for products with the rows of one format.
// It can be prepared again and again, and read by many goroutines between times.
type Activations struct {
	// values is the vector, rounded if that was asked for. It is all that the plain path uses.
	values []float32

	kernel asm.BlockKernel
	// records holds stride bytes for each step of a row; see the generator.
	records       []byte
	steps, stride int

	// planes and bias are FourPlanes's kernel, and the bits of what that takes from each sum.
	planes func(dst []float32, a, b, c, d []byte, steps, last int, x []byte, bias *uint32)
	bias   uint32
}

// Values returns the activations as products see them.
func (a *Activations) Values() []float32 { return a.values }

// Set takes a copy of x, rounded by RoundInt8.
func (a *Activations) Set(x []float32, block int) {
	a.values, a.kernel = append(a.values[:0], x...), nil
	RoundInt8(a.values, block)
}

// RoundingBlock returns the block for Set: block if rounded, and otherwise 0.
func RoundingBlock(rounded bool, block int) int {
	if rounded {
		return block
	}
	return 0
}

// recordHeader is the bytes before a record's activations: the distance to the next step, at 0,
// and for Linear the offset of the step's first scale, at 4, and which scale each 32 weights take, at 16.
const recordHeader = 32

// prepare is Set, and also lays x out for a format's kernel if there is one that fits.
// A row that steps do not divide ends with a step that overlaps the one before, on activations of zero.
func (a *Activations) prepare(format *asm.Block, x []float32, block, rowBytes, sideGroup int) {
	a.Set(x, block)
	size := len(format.Order)
	if !simd || len(x) < size || len(x)%32 != 0 {
		return
	}
	a.kernel, a.steps, a.stride = format.Floats, (len(x)+size-1)/size, recordHeader+4*size
	if block > 0 {
		a.kernel, a.stride = format.Int8, recordHeader+(size+12*max(4, size/format.Group))*lanes/4
	}
	a.records = Resize(a.records, a.steps*a.stride)
	clear(a.records)
	start := func(step int) int { return min(step*size, len(x)-size) }
	for step := range a.steps {
		record, first, next := a.records[step*a.stride:][:a.stride], start(step), rowBytes
		if step+1 < a.steps {
			next = start(step+1) * format.Bytes / size
		}
		le.PutUint32(record, uint32(next-first*format.Bytes/size))
		if sideGroup > 0 {
			le.PutUint32(record[4:], uint32(4*(first/sideGroup)))
			for g := range 4 {
				le.PutUint32(record[16+4*g:], 0x03020100+0x04040404*uint32((first+32*g)/sideGroup-first/sideGroup))
			}
		}
		fresh, repeated := x[step*size:first+size], step*size-first
		if block > 0 {
			recordCodes(record[recordHeader:], format, fresh, repeated, block)
		} else {
			copy(record[recordHeader+4*repeated:], FloatBytes(fresh))
		}
	}
}

// recordCodes rounds x, the part of a step after skipped weights, and writes it as the 8-bit kernels read it.
func recordCodes(record []byte, format *asm.Block, x []float32, skipped, block int) {
	var codes [maxBlock]float32
	var scales [maxBlock / 32]float32
	for at := 0; at < len(x); at += block {
		scale, inverse := int8Scale(peakOrNaN(x[at:at+block]), block)
		scales[(skipped+at)/block] = scale
		roundScaled(codes[skipped+at:], x[at:at+block], inverse, 1)
	}
	size := len(format.Order)
	for i := range size {
		record[i] = byte(int8(codes[format.Order[i]]))
	}
	groups := size / format.Group
	field := 4 * max(4, groups)
	for g := range field / 4 {
		scale, sum := scales[g%groups*format.Group/block], float32(0)
		if g < groups {
			sum, _ = Moments(codes[g*format.Group:][:format.Group], 0)
		}
		le.PutUint32(record[size+4*g:], math.Float32bits(scale))
		le.PutUint32(record[size+field+4*g:], math.Float32bits(scale*sum))
		le.PutUint16(record[size+2*field+2*g:], uint16(int16(sum)))
	}
	// AVX2 reads every 16 bytes twice, once for each of its rows.
	for at := len(record)/2 - 16; at >= 0 && lanes == 8; at -= 16 {
		part := [16]byte(record[at:])
		*(*[16]byte)(record[2*at:]), *(*[16]byte)(record[2*at+16:]) = part, part
	}
}

// twoRuns runs a kernel on two runs of rows, the second so many outputs, bytes and table bytes after the first.
func twoRuns(kernel asm.BlockKernel, dst []float32, dstGap int, src []byte, gap, rows, steps int, records []byte, stride int, table []byte, tableGap int) {
	kernel(dst, 4*dstGap, src, gap, rows, steps, records, stride, table, tableGap)
	// NEON's vectors hold one row.
	if lanes == 4 && gap > 0 {
		kernel(dst[dstGap:], 0, src[gap:], 0, rows, steps, records, stride, table[tableGap:], tableGap)
	}
}

// Int8Block is how many activations share a scale when they are rounded for this layout.
func (l *Layout) Int8Block() int {
	if l.Weights == 256 {
		return 256
	}
	return 32
}

// Prepare readies x, a whole number of blocks, for Matvec, rounded to 8 bits if asked.
func (l *Layout) Prepare(a *Activations, x []float32, rounded bool) {
	a.prepare(l.kernels, x, RoundingBlock(rounded, l.Int8Block()), len(x)/l.Weights*l.Bytes, 0)
}

// Matvec sets dst to the products of the first rows of src with activations that Prepare readied.
func (l *Layout) Matvec(dst []float32, src []byte, a *Activations) {
	rowBytes := len(a.values) / l.Weights * l.Bytes
	src = src[:len(dst)*rowBytes]
	if a.kernel == nil || len(dst) == 0 {
		MatvecUnpacked(dst, a, func(rows []float32, first int) { l.Dequantize(rows, src[first*rowBytes:]) })
		return
	}
	// Two long runs suit the memory better than neighbouring rows. With an odd count, they share a row.
	second := len(dst) / 2
	twoRuns(a.kernel, dst, second, src, second*rowBytes, len(dst)-second, a.steps, a.records, a.stride, l.table, 0)
}

// dequantizeSteps gives the assembly all of dst, if that is at least one step.
func (l *Layout) dequantizeSteps(dst []float32, src []byte) bool {
	size, bytes := len(l.kernels.Order), l.kernels.Bytes
	if !simd || len(dst) < size {
		return false
	}
	src = src[:len(dst)/l.Weights*l.Bytes]
	// The two runs may overlap in the middle.
	steps := (len(dst) + 2*size - 1) / (2 * size)
	twoRuns(l.kernels.Floats, dst, len(dst)-steps*size, src, len(src)-steps*bytes, 1, steps, l.everyStep, 0, l.table, 0)
	return true
}

// Linear describes rows of packed codes whose weights are scale * (code - zero), with the scales kept apart.
type Linear struct {
	Bits int
	// Quarters is the block of PackQuarters, for codes stored that way; 0 means as Packed.
	Quarters int
	// Group is how many neighbours share a scale and a zero point. The last group may be short.
	Group int
}

// Prepare readies x for Matvec, rounded to 8 bits if asked. It reports whether there is a kernel
// for such rows.
func (l Linear) Prepare(a *Activations, x []float32, rounded bool) bool {
	block, name := RoundingBlock(rounded, 32), "int"+strconv.Itoa(l.Bits)
	if l.Quarters > 0 {
		name = "quarters" + strconv.Itoa(l.Quarters)
	}
	if l.Group%32 != 0 || len(x)%max(1, l.Quarters) != 0 {
		return false
	}
	a.prepare(asm.Blocks[name], x, block, len(x)*l.Bits/8, l.Group)
	return a.kernel != nil
}

// Matvec sets dst to the products of rows with activations for which Prepare found a kernel.
// locate fills in a row's scales and zero points, over zeros or an earlier row's, and returns
// where in src its codes start, which rises with the row.
func (l Linear) Matvec(dst []float32, src []byte, a *Activations, locate func(row int, scales, zeros []float32) int) {
	groups, rowBytes := (len(a.values)+l.Group-1)/l.Group, len(a.values)*l.Bits/8
	// The kernel loads four floats from any group on.
	padded := groups + 3
	side := make([]float32, 4*padded)
	second := len(dst) / 2
	for row := range len(dst) - second {
		first := locate(row, side[:groups], side[padded:][:groups])
		gap := locate(row+second, side[2*padded:][:groups], side[3*padded:][:groups]) - first
		twoRuns(a.kernel, dst[row:], second, src[first:][:gap+rowBytes], gap, 1, a.steps, a.records, a.stride, FloatBytes(side), 8*padded)
	}
}
