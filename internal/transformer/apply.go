package transformer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"qeval/kernels"
)

// A tile is a run of one sequence's tokens, which one worker takes through a whole layer.
// Its only tie to other tiles is that it needs the keys and values of those before it.
type tile struct {
	*cache
	sequence   Sequence
	hidden     []float32
	index      int
	first, end int
}

// A cache holds one sequence's keys and values, head after head, while its tiles are running.
type cache struct {
	allocate sync.Once
	storage  *[]float32
	// written has a channel for each tile, closed when its keys and values are there.
	written    []chan struct{}
	unfinished atomic.Int32
}

// A worker is one thread's scratch space.
type worker struct {
	*Transformer
	// stopped is closed when the tile in hand is no longer wanted.
	stopped <-chan struct{}
	commits []func()

	operand      operand
	floatProduct kernels.FloatProduct
	attention    kernels.Attention
	sights       []kernels.Sight
	live         []int

	decoded, rounded, residual, normed, update []float32
	queries, keys, values                      []float32
	gate, up, ones                             []float32
	routing
	headScratch
}

// cut calls take with each tile of a state, in order. A tile has enough tokens to hide the reading
// of weights, and few enough to stay in cache. The last ones shrink, so that the threads end together.
func (t *Transformer) cut(state *State, take func(sequence, first, end int)) {
	largest, left := 128, 0
	if t.Experts > 0 {
		// An expert sees only a share of a tile's tokens.
		largest = 512
	}
	for _, sequence := range state.Sequences {
		left += len(sequence.Tokens)
	}
	smallest := min(largest/4, t.threadsShare(left))
	if t.options.Observe != nil {
		// An observer sums by tile, and its sums must not depend on the threads.
		smallest = largest
	}
	for s, sequence := range state.Sequences {
		for first := 0; first < len(sequence.Tokens); {
			end := min(len(sequence.Tokens), first+min(largest, max(smallest, t.threadsShare(left))))
			take(s, first, end)
			first, left = end, left-(end-first)
		}
	}
}

// threadsShare is how many of some tokens to take at once, so that no thread is left idle.
func (t *Transformer) threadsShare(tokens int) int {
	return kernels.RoundUp(max(1, tokens/t.options.Threads), kernels.PanelWidth)
}

// Apply takes a state through a layer.
func (t *Transformer) Apply(ctx context.Context, layer *Layer, state *State) error {
	var tiles []tile
	longest, caches := 0, make([]cache, len(state.Sequences))
	t.cut(state, func(s, first, end int) {
		c := &caches[s]
		tiles = append(tiles, tile{c, state.Sequences[s], state.Hidden[s], len(c.written), first, end})
		c.written = append(c.written, make(chan struct{}))
		c.unfinished.Add(1)
		longest = max(longest, end)
	})
	rope := t.ropeTable(t.Layers[layer.index].Rope, longest)

	var order inOrder
	// Jobs start in order, so a tile waits only for tiles that are already running.
	kernels.Parallel(t.options.Threads, len(tiles), func(index, job int) {
		w, tile := &t.workers[index], tiles[job]
		if ctx.Err() != nil {
			close(tile.written[tile.index])
			return
		}
		tile.allocate.Do(func() {
			if tile.storage, _ = t.caches.Get().(*[]float32); tile.storage == nil {
				tile.storage = new([]float32)
			}
			*tile.storage = kernels.Resize(*tile.storage, 2*len(tile.sequence.Tokens)*t.KVHeads*t.HeadSize)
		})
		w.stopped = ctx.Done()
		w.block(layer, rope, tile)
		if tile.unfinished.Add(-1) == 0 {
			t.caches.Put(tile.storage)
			tile.storage = nil
		}
		order.run(job, w.commits)
		w.commits = nil
	})
	return ctx.Err()
}

// block is the transformer block.
func (w *worker) block(layer *Layer, rope *ropeTable, tile tile) {
	residual := tile.hidden[tile.first*w.Width : tile.end*w.Width]
	w.normed = kernels.Resize(w.normed, len(residual))
	w.normalize(w.normed, residual, layer.attentionNorm)

	query := target{&layer.query, &w.queries}
	key, value := target{&layer.key, &w.keys}, target{&layer.value, &w.values}
	w.chooseLive(layer, tile)
	if len(w.live) == tile.end-tile.first {
		w.project(w.normed, 0, query, key, value)
		w.remember(layer, rope, tile)
	} else {
		w.project(w.normed, 0, key, value)
		w.remember(layer, rope, tile)
		if len(w.live) == 0 {
			return
		}
		w.residual = gather(w.residual, tile.hidden, w.live, w.Width)
		residual, w.normed = w.residual, w.normed[:len(w.residual)]
		w.normalize(w.normed, residual, layer.attentionNorm)
		w.project(w.normed, 0, query)
		defer func() {
			for i, row := range w.live {
				copy(tile.hidden[row*w.Width:], residual[i*w.Width:][:w.Width])
			}
		}()
	}

	w.attend(layer, rope, tile)
	w.project(w.queries, 0, target{&layer.output, &w.update})
	w.addUpdate(residual, layer.postAttentionNorm)
	if len(layer.networks) > 0 {
		w.addNetwork(layer, residual)
	}
}

// addNetwork is the block's second half.
func (w *worker) addNetwork(layer *Layer, residual []float32) {
	w.normed, w.update = kernels.Resize(w.normed, len(residual)), kernels.Resize(w.update, len(residual))
	w.normalize(w.normed, residual, layer.networkNorm)
	if w.Experts > 0 {
		w.mixExperts(layer)
	} else {
		w.feedForward(&w.update, w.normed, layer, 0)
	}
	w.addUpdate(residual, layer.postNetworkNorm)
}

// addUpdate ends either half.
func (w *worker) addUpdate(residual []float32, n norm) {
	w.normalize(w.update, w.update, n)
	kernels.AddScaled(residual, w.update, 1)
}

// chooseLive lists the tile's tokens whose output is needed: in the last layer, only the wanted ones.
func (w *worker) chooseLive(layer *Layer, tile tile) {
	w.live = w.live[:0]
	for i := tile.first; i < tile.end; i++ {
		if _, wanted := slices.BinarySearch(tile.sequence.Outputs, i); wanted || layer.index < len(w.Layers)-1 {
			w.live = append(w.live, i)
		}
	}
}

// inOrder runs each job's functions after those of all earlier jobs, whenever they arrive.
type inOrder struct {
	sync.Mutex
	next    int
	waiting map[int][]func()
}

func (o *inOrder) run(job int, functions []func()) {
	o.Lock()
	defer o.Unlock()
	if o.waiting == nil {
		o.waiting = map[int][]func(){}
	}
	o.waiting[job] = functions
	for ready, ok := o.waiting[o.next]; ok; ready, ok = o.waiting[o.next] {
		for _, f := range ready {
			f()
		}
		delete(o.waiting, o.next)
		o.next++
	}
}
