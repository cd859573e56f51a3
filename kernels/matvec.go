package kernels

import (
	"math"

	"golang.org/x/sys/cpu"

	"qeval/kernels/internal/asm"
)

// Activations is a vector made ready for products with the rows of one format.
// It can be prepared again and again, and read by many goroutines between times.
type Activations struct {
	// values is the vector, rounded if that was asked for. It is all that the plain path uses.
	values []float32

	// kernel takes a row of each of so many runs at once.
	kernel asm.BlockKernel
	runs   int
	// wide says that the records are for AVX-512's 8-bit kernel.
	wide bool
	// records holds stride bytes for each step of a row; see the generator.
	records       []byte
	steps, stride int

	// planes and bias are FourPlanes's kernel, and the bits of what that takes from each sum.
	planes func(dst []float32, a, b, c, d []byte, lanes, steps, last int, x []byte, bias *uint32)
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
func (a *Activations) prepare(format *asm.Block, x []float32, block, rowBytes, sideGroup int, mayBeWide bool) {
	a.Set(x, block)
	a.wide = mayBeWide && block > 0 && active == AVX512
	size := len(format.Order)
	if !simd || len(x) < size || len(x)%32 != 0 {
		return
	}
	a.kernel, a.runs, a.steps, a.stride = format.Floats, 2, (len(x)+size-1)/size, recordHeader+4*size
	if block > 0 {
		if a.wide {
			a.runs = 4
		} else if onX86() {
			a.runs = format.Rows
		}
		a.kernel, a.stride = format.Int8, recordHeader+(codeBytes(format)+4*fieldBytes(format))*a.copies(format)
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
			a.recordCodes(record[recordHeader:], format, fresh, repeated, block)
		} else {
			copy(record[recordHeader+4*repeated:], FloatBytes(fresh))
		}
	}
}

// inverts says that a kernel takes the activations' magnitudes, and masks with which it inverts the codes where they are negative.
func inverts(format *asm.Block) bool { return format.Signed && onX86() }

// copies is how often every 16 bytes stand in an 8-bit record. With a copy for each of its two rows, AVX2 needs no broadcast.
func (a *Activations) copies(format *asm.Block) int {
	if format.Doubled && onX86() && !a.wide {
		return 2
	}
	return 1
}

// codeBytes and fieldBytes are the sizes of the parts of an 8-bit record.
func codeBytes(format *asm.Block) int {
	if inverts(format) {
		return 2 * len(format.Order)
	}
	return len(format.Order)
}

func fieldBytes(format *asm.Block) int { return 4 * max(4, len(format.Order)/format.Group) }

// recordCodes rounds x, the part of a step after skipped weights, and writes it as the 8-bit kernels read it: the codes,
// and then four fields for each group. They are the scale, the sum of the rounded values, what a product with a scale of 1 lacks
// for the format's Zero or for inverting, and in 16 bits the sum of the codes, or what inverting loses.
func (a *Activations) recordCodes(record []byte, format *asm.Block, x []float32, skipped, block int) {
	var codes [maxBlock]float32
	var scales [maxBlock / 32]float32
	for at := 0; at < len(x); at += block {
		scale, inverse := int8Scale(peakOrNaN(x[at:at+block]), block)
		scales[(skipped+at)/block] = scale
		roundScaled(codes[skipped+at:], x[at:at+block], inverse, 1)
	}
	size, order := len(format.Order), format.Order
	if a.wide {
		order = format.WideOrder
	}
	for i := range size {
		record[i] = byte(int8(codes[order[i]]))
	}
	groups, fields, field := size/format.Group, record[codeBytes(format):], fieldBytes(format)
	var sizes [maxBlock / 16]float32
	if inverts(format) {
		GroupMagnitudes(sizes[:groups], codes[:size], format.Group)
		for i, code := range record[:size] {
			mask := byte(int8(code) >> 7)
			record[i], record[size+i] = code^mask-mask, mask
		}
	}
	for g := range field / 4 {
		scale, sum := scales[g%groups*format.Group/block], float32(0)
		if g < groups {
			sum, _ = Moments(codes[g*format.Group:][:format.Group], 0)
		}
		word, lack := sum, -float32(format.Zero)*sum
		if inverts(format) {
			// An inverted code is 1 less than its negation.
			word = (sizes[g] - sum) / 2
			lack = word
		}
		for i, value := range [...]float32{scale, scale * sum, scale * lack} {
			le.PutUint32(fields[i*field+4*g:], math.Float32bits(value))
		}
		le.PutUint16(fields[3*field+2*g:], uint16(int16(word)))
	}
	for at := len(record)/2 - 16; at >= 0 && a.copies(format) == 2; at -= 16 {
		part := [16]byte(record[at:])
		*(*[16]byte)(record[2*at:]), *(*[16]byte)(record[2*at+16:]) = part, part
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
	mayBeWide := l.tables.points == nil || l.tables.planes != nil && cpu.X86.HasAVX512VBMI
	a.prepare(l.kernels, x, RoundingBlock(rounded, l.Int8Block()), len(x)/l.Weights*l.Bytes, 0, mayBeWide)
}

// Matvec sets dst to the products of the first rows of src with activations that Prepare readied.
func (l *Layout) Matvec(dst []float32, src []byte, a *Activations) {
	rowBytes := len(a.values) / l.Weights * l.Bytes
	src = src[:len(dst)*rowBytes]
	if a.kernel == nil || len(dst) == 0 {
		MatvecUnpacked(dst, a, func(rows []float32, first int) { l.Dequantize(rows, src[first*rowBytes:]) })
		return
	}
	// Long runs suit the memory better than neighbouring rows. If they do not divide the rows, they overlap.
	gap, table := len(dst)/a.runs, l.tables.points
	if a.wide {
		table = l.tables.planes
	}
	a.multiply(dst, gap, src, gap*rowBytes, len(dst)-(a.runs-1)*gap, table, 0)
}

// multiply runs the kernel on so many rows of each run. The runs are dstGap outputs, gap bytes and tableGap bytes apart.
func (a *Activations) multiply(dst []float32, dstGap int, src []byte, gap, rows int, table []byte, tableGap int) {
	width := lanes
	if a.wide {
		width = wideLanes
	}
	a.kernel(dst, 4*dstGap, src, gap, rows, a.steps, a.records, a.stride, table, tableGap, width)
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
	l.kernels.Floats(dst, 4*(len(dst)-steps*size), src, len(src)-steps*bytes, 1, steps, l.everyStep, 0, l.tables.points, 0, lanes)
	return true
}
