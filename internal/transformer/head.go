package transformer

import (
	"context"
	"slices"

	"qeval/codecs"
	"qeval/kernels"
	"qeval/metrics"
)

// A Head turns final hidden states into logits. Models that share a *Head share its unpacking.
type Head struct {
	Matrix codecs.Matrix
	// Float32 and Int8Block are as in Options.
	Float32   bool
	Int8Block int
	// Stored takes the place of all these, and of the hidden states, in any model but the first.
	Stored *Stored
}

// Predictions stand for one model's logits: a few KB a token, where logits take hundreds.
type Predictions struct {
	Head *Head
	// Hidden is what Run returned.
	Hidden [][]float32
}

const (
	// headTokens share one unpacking of the heads, which then costs about 1%.
	headTokens = 4608
	// A tile of logits is made and folded while it is in cache.
	logitTokens, logitRun = 72, 512
	// slabWeights is about how much of each head is unpacked at a time.
	slabWeights = 1 << 21
)

type headScratch struct {
	referenceLogits, logits, weights []float32
	// storedLogits has, for each model that is Stored, a tile's part of a slab.
	storedLogits [][]float32
	storedBytes  []byte
}

// Compare measures each model, the first included, against the first, at every output of every
// sequence, whose true next tokens are targets. It calls advance with the number of outputs done.
func (t *Transformer) Compare(ctx context.Context, models []Predictions, targets [][]int32, advance func(outputs float64)) ([][][]metrics.Token, error) {
	results := make([][][]metrics.Token, len(models))
	c := comparison{Transformer: t, slabs: map[*Head]*slab{}}
	for first := 0; first < len(targets); {
		end, outputs := first, 0
		for ; end < len(targets) && (end == first || outputs+len(targets[end]) <= headTokens); end++ {
			outputs += len(targets[end])
		}
		c.prepare(models, targets, first, end, min(logitTokens, t.threadsShare(outputs)))

		slabRows := kernels.RoundUp(1+slabWeights/t.Width, logitRun)
		for firstRow := 0; firstRow < t.Vocabulary; firstRow += slabRows {
			rows := min(slabRows, t.Vocabulary-firstRow)
			for head, s := range c.slabs {
				c.unpack(s, head, firstRow, rows)
			}
			kernels.Parallel(t.options.Threads, len(c.tiles), func(w, job int) {
				if ctx.Err() == nil {
					c.fold(&t.workers[w], &c.tiles[job], firstRow, rows)
				}
			})
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			advance(float64(outputs) * float64(rows) / float64(t.Vocabulary))
		}

		for m, model := range models {
			results[m] = append(results[m], make([][]metrics.Token, end-first)...)
			for _, tile := range c.tiles {
				tokens := &results[m][first+tile.sequence]
				for i := range tile.targets {
					if model.Head.Stored != nil {
						*tokens = append(*tokens, model.Head.Stored.token(tile.stored[m], &tile.folds[0][i], i))
					} else {
						*tokens = append(*tokens, metrics.NewToken(&tile.folds[0][i], &tile.folds[m][i]))
					}
				}
			}
		}
		first = end
	}
	return results, nil
}

// A comparison is some sequences of several models, the reference first, on their way through the heads.
type comparison struct {
	*Transformer
	slabs  map[*Head]*slab
	models []headUser
	tiles  []logitTile
}

// A slab is some rows of a head.
//
// A head's input has a few huge channels that hardly change along a sequence. They would take up
// int16's range, so each sequence's mean is taken out, multiplied in float32, and used as a bias.
type slab struct {
	linear
	// means has a row for each sequence of each model with this head, and offsets its products.
	means, offsets []float32
}

// A headUser is one model's place in its head's means.
type headUser struct {
	*slab
	firstMean int
}

// A logitTile is some outputs of one sequence, for every model.
type logitTile struct {
	sequence int
	targets  []int32
	inputs   []operand
	folds    [][]metrics.Fold
	stored   []*storedTile
}

// prepare cuts the sequences from first up to end into tiles of at most tileTokens outputs.
func (c *comparison) prepare(models []Predictions, targets [][]int32, first, end, tileTokens int) {
	for _, s := range c.slabs {
		s.means = s.means[:0]
	}
	c.models = c.models[:0]
	for _, m := range models {
		if m.Head.Stored != nil {
			c.models = append(c.models, headUser{})
			continue
		}
		if c.slabs[m.Head] == nil {
			c.slabs[m.Head] = &slab{}
		}
		s := c.slabs[m.Head]
		c.models = append(c.models, headUser{s, len(s.means) / c.Width})
		s.means = append(s.means, make([]float32, (end-first)*c.Width)...)
	}

	tiles := make([][]logitTile, end-first)
	kernels.Parallel(c.options.Threads, end-first, func(w, sequence int) {
		outputs := targets[first+sequence]
		if len(outputs) == 0 {
			return
		}
		parts := kernels.RoundUp(len(outputs), tileTokens) / tileTokens
		size := kernels.RoundUp(kernels.RoundUp(len(outputs), parts)/parts, kernels.TileTokens)
		for part := range slices.Chunk(outputs, size) {
			tiles[sequence] = append(tiles[sequence], logitTile{
				sequence, part, make([]operand, len(models)), make([][]metrics.Fold, len(models)), make([]*storedTile, len(models)),
			})
		}
		for m, model := range models {
			if model.Head.Stored != nil {
				model.Head.Stored.split(first+sequence, tiles[sequence], m)
				continue
			}
			mean := c.models[m].means[(c.models[m].firstMean+sequence)*c.Width:][:c.Width]
			x := c.workers[w].centre(mean, model.Hidden[first+sequence], model.Head)
			for i, tile := range tiles[sequence] {
				tile.inputs[m].set(x[i*size*c.Width:][:len(tile.targets)*c.Width], c.Width, model.Head.Float32)
				tile.folds[m] = make([]metrics.Fold, len(tile.targets))
			}
		}
	})
	c.tiles = slices.Concat(tiles...)
}

// centre returns the head's inputs less their mean, which it adds to the zeros in mean.
func (w *worker) centre(mean, hidden []float32, head *Head) []float32 {
	w.rounded = append(w.rounded[:0], hidden...)
	x := w.rounded
	if head.Float32 {
		x = slices.Clone(x)
	}
	if head.Int8Block > 0 {
		roundRows(x, w.Width, head.Int8Block)
	}
	for row := range slices.Chunk(x, w.Width) {
		kernels.AddScaled(mean, row, float32(w.Width)/float32(len(x)))
	}
	addToRows(x, mean, -1)
	return x
}

func (c *comparison) unpack(s *slab, head *Head, firstRow, rows int) {
	s.offsets = kernels.Resize(s.offsets, len(s.means)/c.Width*rows)
	part := projection{matrix: head.Matrix, float32: head.Float32}.rows(firstRow, rows)
	c.pack(&s.linear, part, func(w *worker, weights []float32, first int) {
		w.floatProduct.Multiply(s.offsets[first:], rows, s.means, weights, c.Width)
	})
}

// fold takes a tile through the rows that the slabs hold.
func (c *comparison) fold(w *worker, tile *logitTile, firstRow, rows int) {
	w.weights = kernels.Resize(w.weights, len(tile.targets)*logitRun)
	w.storedLogits = kernels.Resize(w.storedLogits, len(c.models))
	for m, stored := range tile.stored {
		if stored != nil {
			w.storedLogits[m] = stored.read(w, w.storedLogits[m], firstRow, rows)
		}
	}
	for at := 0; at < rows; at += logitRun {
		count := min(logitRun, rows-at)
		for m, model := range c.models {
			if stored := tile.stored[m]; stored != nil {
				stored.fold(w, tile, w.storedLogits[m], firstRow, at, count)
				continue
			}
			logits := &w.logits
			if m == 0 {
				logits = &w.referenceLogits
			}
			*logits = w.multiply(*logits, &tile.inputs[m], &model.linear, at, count)
			offsets := model.offsets[(model.firstMean+tile.sequence)*rows+at:]
			for i, target := range tile.targets {
				run := metrics.LogitRun{First: firstRow + at, Logits: (*logits)[i*count:][:count], Bias: offsets, Weights: w.weights[i*count:]}
				if m == 0 {
					tile.folds[0][i].AddReference(run, target)
				} else {
					tile.folds[m][i].AddCandidate(run, target, &tile.folds[0][i])
				}
			}
		}
	}
}
