package kernels

import "qeval/kernels/internal/asm"

// Transpose sets dst[c*dstStride + r] to src[r*srcStride + c].
func Transpose(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	wholeRows, wholeCols := inVectors(rows), inVectors(cols)
	if wholeRows == 0 || wholeCols == 0 {
		wholeRows = 0
	} else {
		_, _ = dst[(cols-1)*dstStride+rows-1], src[(rows-1)*srcStride+cols-1]
	}
	for r := 0; r < wholeRows; r += lanes {
		asm.Transpose(&dst[r], dstStride, &src[r*srcStride], srcStride, wholeCols/lanes)
	}
	if wholeRows == rows && wholeCols == cols {
		return
	}
	for r := range rows {
		c := 0
		if r < wholeRows {
			c = wholeCols
		}
		for ; c < cols; c++ {
			dst[c*dstStride+r] = src[r*srcStride+c]
		}
	}
}

// AddProduct adds A*B to dst, in float32. The rows of dst and of b are PanelWidth long,
// and A's entry (r, i) is a[r*rowStride + i*depthStride]. Either may have no rows.
func AddProduct(dst, a []float32, rowStride, depthStride int, b []float32) {
	rows, depth := len(dst)/PanelWidth, len(b)/PanelWidth
	if rows == 0 || depth == 0 {
		return
	}
	_ = a[(rows-1)*rowStride+(depth-1)*depthStride]
	r := 0
	if simd && rows >= TileTokens {
		r = rows / TileTokens * TileTokens
		asm.MultiplyColumns(&dst[0], &a[0], rowStride, depthStride, &b[0], r, depth)
	}
	for ; r < rows; r++ {
		out := dst[r*PanelWidth:][:PanelWidth]
		for i := range depth {
			AddScaled(out, b[i*PanelWidth:], a[r*rowStride+i*depthStride])
		}
	}
}

// FloatProduct is the scratch space of a matrix product in float32. The zero value is ready to use.
type FloatProduct struct {
	tokens, cols  int
	columns, sums []float32
}

// Multiply sets dst[token*stride + r] to the product of row token of x and row r of weights.
func (f *FloatProduct) Multiply(dst []float32, stride int, x, weights []float32, cols int) {
	f.SetInputs(x, cols)
	f.Apply(dst, stride, weights)
}

// SetInputs takes a copy of x, for any number of calls to Apply.
func (f *FloatProduct) SetInputs(x []float32, cols int) {
	f.tokens, f.cols = len(x)/cols, cols
	f.columns = Resize(f.columns, RoundUp(f.tokens, PanelWidth)*cols)
	for t := 0; t < f.tokens; t += PanelWidth {
		toColumns(f.columns[t*cols:][:cols*PanelWidth], x[t*cols:], cols, min(PanelWidth, f.tokens-t))
	}
}

// Apply is Multiply with the inputs last set.
func (f *FloatProduct) Apply(dst []float32, stride int, weights []float32) {
	const rowsAtOnce, depthAtOnce = 64, 256
	tokens, cols, rows := f.tokens, f.cols, len(weights)/f.cols
	f.sums = Resize(f.sums, rowsAtOnce*PanelWidth)
	for r := 0; r < rows; r += rowsAtOnce {
		count := min(rowsAtOnce, rows-r)
		sums := f.sums[:count*PanelWidth]
		for t := 0; t < tokens; t += PanelWidth {
			clear(sums)
			for i := 0; i < cols; i += depthAtOnce {
				columns := f.columns[t*cols+i*PanelWidth:][:min(depthAtOnce, cols-i)*PanelWidth]
				AddProduct(sums, weights[r*cols+i:], cols, 1, columns)
			}
			Transpose(dst[t*stride+r:], stride, sums, PanelWidth, count, min(PanelWidth, tokens-t))
		}
	}
}

// toColumns makes up to PanelWidth rows of x the columns of dst, and zeroes the other columns.
func toColumns(dst, x []float32, stride, rows int) {
	if rows < PanelWidth {
		clear(dst)
	}
	Transpose(dst, PanelWidth, x, stride, rows, len(dst)/PanelWidth)
}
