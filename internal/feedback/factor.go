package feedback

import (
	"context"
	"math"

	"qeval/kernels"
)

// A factor is L, the Cholesky factor of a damped covariance H = LLᵀ, with its columns reordered.
type factor struct {
	// order[k] is the input that column k stands for.
	order []int
	// below is -L under the diagonal, since the product kernel only adds.
	below    []strip
	diagonal []float32
}

// factorize sets f to the factor of covariance plus a diagonal, and reuses its storage.
func (f *factor) factorize(ctx context.Context, covariance []strip, added []float32, order []int, threads int) error {
	if f.order = order; f.below == nil {
		f.below, f.diagonal = make([]strip, len(covariance)), make([]float32, len(covariance)*lanes)
	}
	kernels.Parallel(threads, len(f.below), func(_, s int) {
		if ctx.Err() != nil {
			return
		}
		f.below[s] = kernels.Resize(f.below[s], len(covariance[s]))
		clear(f.below[s])
		rows := order[s*lanes : min((s+1)*lanes, len(order))]
		for k, j := range order[:s*lanes+len(rows)] {
			column := f.below[s].column(k)
			for lane, i := range rows {
				column[lane] = -entry(covariance, i, j)
			}
		}
	})

	// A band's strips are solved against the finished rows in parallel, and then finished in turn.
	const band = 8 * jobStrips
	for first := 0; first < len(f.below) && ctx.Err() == nil; first += band {
		end := min(first+band, len(f.below))
		kernels.Parallel(threads, parts(end-first, jobStrips), func(_, job int) {
			from := first + job*jobStrips
			f.solve(f.below[from:min(from+jobStrips, end)], 0, first)
		})
		for s := first; s < end; s++ {
			addProducts(f.below[s:s+1], s, f.below[s], f.below[s:s+1], s*lanes)
			f.finishTile(s, added)
			kernels.Parallel(threads, parts(end-s-1, jobStrips), func(_, job int) {
				from := s + 1 + job*jobStrips
				f.solve(f.below[from:min(from+jobStrips, end)], s, s+1)
			})
		}
	}
	return ctx.Err()
}

// entry reads a symmetric matrix from its lower triangle.
func entry(lower []strip, i, j int) float32 {
	row, col := uint(max(i, j)), uint(min(i, j))
	return lower[row/lanes][col*lanes+row%lanes]
}

// finishTile factorizes a tile of the diagonal, which holds the negated Schur complement.
func (f *factor) finishTile(s int, added []float32) {
	tile := f.below[s].columns(s*lanes, (s+1)*lanes)
	for k := range lanes {
		least, column := float32(1), tile.column(k)
		if at := s*lanes + k; at < len(f.order) {
			least = added[f.order[at]]
		}
		// A singular covariance's pivots are zero, give or take rounding.
		pivot := float32(math.Sqrt(float64(least + max(-column[k], 0))))
		f.diagonal[s*lanes+k] = pivot
		clear(column[:k+1])
		scale(column, 1/pivot)
		kernels.AddProduct(tile.columns(k+1, lanes), column[k+1:], 1, 1, column[:])
	}
}

func scale(column *[lanes]float32, by float32) {
	for i := range column {
		column[i] *= by
	}
}

// solve takes each row x of the strips to L⁻¹x, for the tiles from first up to end.
// Those before first must be done.
func (f *factor) solve(strips []strip, first, end int) {
	for tile := first; tile < end; tile++ {
		addProducts(strips, tile, f.below[tile], strips, tile*lanes)
		for k := tile * lanes; k < (tile+1)*lanes; k++ {
			for _, s := range strips {
				scale(s.column(k), 1/f.diagonal[k])
				kernels.AddProduct(s.columns(k+1, (tile+1)*lanes), f.below[tile].column(k)[k%lanes+1:], 1, 1, s.column(k)[:])
			}
		}
	}
}

// descend visits the columns from end down to first, step at a time. Once settle has replaced
// a step's columns k by some e, every earlier column j gains -L[k][j]*e.
func (f *factor) descend(strips []strip, first, end, step int, settle func(k int)) {
	group := kernels.RoundUp(lanes, step)
	for top := end; top > first; {
		bottom := max(first, (top-1)/group*group)
		for k := top - step; k >= bottom; k -= step {
			settle(k)
			f.push(strips, k, k+step, bottom)
		}
		f.push(strips, bottom, top, first)
		top = bottom
	}
}

// push passes the columns from first up to end on to those from lowest up to first.
func (f *factor) push(strips []strip, first, end, lowest int) {
	const columnsAtOnce = 256
	for from := first; from < end; from = (from/lanes + 1) * lanes {
		to, below := min(end, (from/lanes+1)*lanes), f.below[from/lanes]
		for j := lowest; j < first; j += columnsAtOnce {
			for _, s := range strips {
				kernels.AddProduct(s.columns(j, min(j+columnsAtOnce, first)), below[j*lanes+from%lanes:], lanes, 1, s.columns(from, to))
			}
		}
	}
}

// solveTransposed takes those columns x of each row to L⁻ᵀx, with only that square of L.
func (f *factor) solveTransposed(strips []strip, first, end int) {
	f.descend(strips, first, end, 1, func(k int) {
		for _, s := range strips {
			scale(s.column(k), 1/f.diagonal[k])
		}
	})
}

// variances returns, for each column, the mean square of its input that is left
// unexplained by the columns before its run of that many.
func (f *factor) variances(run int) []float32 {
	variances := make([]float32, len(f.order))
	for k := range variances {
		variances[k] = float32(f.diagonal[k] * f.diagonal[k])
		for j := k / run * run; j < k; j++ {
			l := f.below[k/lanes].column(j)[k%lanes]
			variances[k] += float32(l * l)
		}
	}
	return variances
}
