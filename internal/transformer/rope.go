package transformer

import (
	"math"
	"reflect"

	"qeval/internal/model"
	"qeval/kernels"
)

// A ropeTable has a row of cosines and one of sines for each position, as the kernels read them.
type ropeTable struct {
	model.Rope
	positions, cols int
	cos, sin        []float32
}

// ropeTable returns a table of at least that many positions, which layers with equal settings share.
func (t *Transformer) ropeTable(rope model.Rope, positions int) *ropeTable {
	for _, table := range t.ropes {
		if reflect.DeepEqual(table.Rope, rope) {
			return table.grow(positions)
		}
	}
	table := &ropeTable{Rope: rope, cols: len(rope.Frequencies)}
	if rope.Neighbours {
		table.cols *= 2
	}
	t.ropes = append(t.ropes, table)
	return table.grow(positions)
}

func (r *ropeTable) grow(positions int) *ropeTable {
	for ; r.positions < positions; r.positions++ {
		for _, frequency := range r.Frequencies {
			// Models are trained with the angle in float32.
			s, c := math.Sincos(float64(float32(float32(r.positions) * frequency)))
			sin, cos := float32(s)*r.Magnitude, float32(c)*r.Magnitude
			if r.Neighbours {
				r.cos, r.sin = append(r.cos, cos), append(r.sin, -sin)
			}
			r.cos, r.sin = append(r.cos, cos), append(r.sin, sin)
		}
	}
	return r
}

// rotate turns the head that x starts with.
func (r *ropeTable) rotate(x []float32, position int) {
	cos, sin := r.cos[position*r.cols:], r.sin[position*r.cols:]
	if r.Neighbours {
		kernels.RotateNeighbours(x[:r.cols], cos, sin)
	} else {
		kernels.RotateHalves(x[:r.cols], x[r.cols:], cos, sin)
	}
}
