package kernels

// AddProduct adds A*B to dst, in float32. The rows of dst and of b are PanelWidth long,
// and A's entry (r, i) is a[r*rowStride + i*depthStride]. Either may have no rows.
func AddProduct(dst, a []float32, rowStride, depthStride int, b []float32) {
	if len(dst) > 0 && len(b) > 0 {
		multiplyColumns(dst, a, rowStride, depthStride, b)
	}
}
