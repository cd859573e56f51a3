package weights

import (
	"cmp"
	"fmt"
	"slices"

	"qeval/codecs"
)

// The limits are far above any real file's, and keep sizes from overflowing.
const (
	maxHeaderSize = 128 << 20
	maxElements   = 1 << 48
	maxRank       = 64
)

// A placement is what a file's header claims about one tensor.
type placement struct {
	Header
	offset uint64
}

// size checks the shape, and returns the number of bytes that it takes.
func (h Header) size() (int, error) {
	if len(h.Dims) > maxRank {
		return 0, fmt.Errorf("tensor %q has %d dimensions; the limit is %d", h.Name, len(h.Dims), maxRank)
	}
	elements := 1
	for _, dim := range h.Dims {
		if dim < 0 || dim > maxElements/elements {
			return 0, fmt.Errorf("tensor %q has the impossible shape %v", h.Name, h.Dims)
		}
		elements *= max(dim, 1)
	}
	shape, info := shapeOf(h.Dims), h.Codec.Info()
	if shape.Len() == 0 {
		return 0, nil
	}
	if shape.Cols%info.Block != 0 {
		return 0, fmt.Errorf("tensor %q has rows of %d, but %s needs a multiple of %d", h.Name, shape.Cols, info.Name, info.Block)
	}
	return h.Codec.Size(shape), nil
}

// place checks that the tensors lie within data and apart, and returns those that are not empty.
func place(data []byte, placements []placement) ([]Tensor, error) {
	slices.SortStableFunc(placements, func(a, b placement) int { return cmp.Compare(a.offset, b.offset) })
	tensors := make([]Tensor, 0, len(placements))
	end := 0
	for _, p := range placements {
		size, err := p.size()
		switch {
		case err != nil:
			return nil, err
		case size == 0:
			continue
		case size > len(data) || p.offset > uint64(len(data)-size):
			return nil, fmt.Errorf("tensor %q runs past the end: the file is cut short or damaged", p.Name)
		case int(p.offset) < end:
			return nil, fmt.Errorf("tensors %q and %q overlap", tensors[len(tensors)-1].Name, p.Name)
		}
		end = int(p.offset) + size
		matrix := codecs.Encoded{Codec: p.Codec, Size: shapeOf(p.Dims), Bytes: data[p.offset:end:end]}
		tensors = append(tensors, Tensor{p.Name, p.Dims, matrix})
	}
	return tensors, nil
}
