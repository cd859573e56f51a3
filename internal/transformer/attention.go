package transformer

import "qeval/kernels"

// head returns one head's keys and values, for the whole sequence.
func (w *worker) head(tile tile, head int) (keys, values []float32) {
	size := len(tile.sequence.Tokens) * w.HeadSize
	both := (*tile.storage)[2*head*size:]
	return both[:size], both[size : 2*size]
}

// remember puts the tile's keys and values in the cache.
func (w *worker) remember(layer *Layer, rope *ropeTable, tile tile) {
	w.normalize(w.keys, w.keys, layer.keyNorm)
	for i := tile.first; i < tile.end; i++ {
		position, _ := tile.sequence.place(i)
		for h := range w.KVHeads {
			keys, values := w.head(tile, h)
			at := ((i-tile.first)*w.KVHeads + h) * w.HeadSize
			rope.rotate(w.keys[at:], position)
			copy(keys[i*w.HeadSize:], w.keys[at:at+w.HeadSize])
			copy(values[i*w.HeadSize:], w.values[at:at+w.HeadSize])
		}
	}
	close(tile.written[tile.index])
}

// attend replaces the live tokens' queries with what they attend to.
func (w *worker) attend(layer *Layer, rope *ropeTable, tile tile) {
	w.normalize(w.queries, w.queries, layer.queryNorm)
	w.sights = w.sights[:0]
	for row, i := range w.live {
		position, _ := tile.sequence.place(i)
		for h := range w.Heads {
			rope.rotate(w.queries[(row*w.Heads+h)*w.HeadSize:], position)
		}
		w.sights = append(w.sights, tile.sequence.sight(i, w.Layers[layer.index].Window))
	}
	for _, earlier := range tile.written[:tile.index] {
		<-earlier
	}
	for h := range w.Heads {
		keys, values := w.head(tile, h/(w.Heads/w.KVHeads))
		w.attention.Attend(w.queries[h*w.HeadSize:], w.Heads*w.HeadSize, w.sights, keys, values, w.HeadSize, w.AttentionScale)
	}
}

// sight returns the tokens that a token sees: those within the window, and none of another ending.
func (s Sequence) sight(index, window int) kernels.Sight {
	position, branch := s.place(index)
	sight := kernels.Sight{To: index + 1}
	if window > 0 {
		sight.From = max(0, position+1-window)
	}
	if index != position {
		sight.HoleFrom, sight.HoleTo = s.Branches[0], branch
		if sight.From >= sight.HoleFrom {
			sight.From += index - position
		}
	}
	return sight
}
