package runners

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"qeval/codecs"
	"qeval/internal/cache"
	"qeval/internal/model"
	"qeval/internal/tensorname"
	"qeval/internal/transformer"
	"qeval/internal/weights"
	"qeval/kernels"
)

// Resources are what a run may use. None of them changes a result.
type Resources struct {
	Threads int
	// Memory bounds the hidden states held, in bytes. One window is always allowed.
	Memory int64
	// Cache and Meter may be nil.
	Cache *cache.Cache
	Meter *Meter
	// Build identifies the program and its instruction set in the cache's keys.
	Build string
}

// A Model is one whose weights are known to be finite.
type Model struct {
	*model.Model
	// Hash is of the tensors' values, whatever the file or type that holds them.
	Hash string
	stop context.CancelFunc
	done chan struct{}
}

// Admit reads a model once, and refuses a weight that is not finite.
// It takes the model over: on an error, the model is closed.
func Admit(ctx context.Context, source *model.Model, threads int) (*Model, error) {
	releasing, stop := context.WithCancel(context.Background())
	m := &Model{Model: source, stop: stop, done: make(chan struct{})}
	go m.releasePages(releasing)

	byName := slices.SortedFunc(slices.Values(m.Tensors), func(a, b weights.Tensor) int { return strings.Compare(a.Name, b.Name) })
	hash := sha256.New()
	for _, tensor := range byName {
		sums, err := checksums(ctx, tensor, threads)
		if err != nil {
			m.Close()
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		fmt.Fprintln(hash, tensor.Name, tensor.Shape(), sums)
	}
	m.Hash = fmt.Sprintf("%x", hash.Sum(nil))
	return m, nil
}

// releasePages keeps the pages of a large model from piling up in resident memory.
func (m *Model) releasePages(ctx context.Context) {
	defer close(m.done)
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.Release()
		case <-ctx.Done():
			return
		}
	}
}

// Close unmaps the model.
func (m *Model) Close() {
	m.stop()
	<-m.done
	_ = m.Model.Close()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksums returns two checksums for each run of rows. Both run at the speed of memory,
// which no cryptographic hash does.
func checksums(ctx context.Context, tensor weights.Tensor, threads int) ([][2]uint32, error) {
	shape := tensor.Shape()
	// Stored results hold the hash, so the length of a run must never change.
	run := kernels.RoundUp(1+(1<<15)/shape.Cols, 16)
	sums := make([][2]uint32, kernels.RoundUp(shape.Rows, run)/run)
	finite := make([]bool, len(sums))
	scratch := make([][]float32, kernels.Threads(threads))
	kernels.Parallel(threads, len(sums), func(worker, job int) {
		if ctx.Err() != nil {
			return
		}
		scratch[worker] = kernels.Resize(scratch[worker], min(run, shape.Rows-job*run)*shape.Cols)
		tensor.ReadRows(scratch[worker], job*run)
		raw := kernels.FloatBytes(scratch[worker])
		sums[job], finite[job] = [2]uint32{crc32.ChecksumIEEE(raw), crc32.Checksum(raw, castagnoli)}, kernels.AllFinite(scratch[worker])
	})
	if ctx.Err() == nil && slices.Contains(finite, false) {
		return nil, fmt.Errorf("tensor %s has a weight that is NaN or infinite", tensor.Name)
	}
	return sums, ctx.Err()
}

// Stored gives the tensors as they are in the file.
func (m *Model) Stored(name string) (codecs.Matrix, error) {
	tensor, _ := m.Tensor(name)
	return tensor.Matrix, nil
}

// HeadName names the tensor that makes the logits: the embedding, if the two are tied.
func (m *Model) HeadName() string {
	if _, untied := m.Tensor(tensorname.Head); untied {
		return tensorname.Head
	}
	return tensorname.Embedding
}

// Head returns the head of any version of this model.
func (m *Model) Head(tensors transformer.Tensors) (*transformer.Head, error) {
	matrix, err := tensors(m.HeadName())
	return &transformer.Head{Matrix: matrix}, err
}

// TokenWork is about how many multiplications take one token through the blocks.
func (m *Model) TokenWork(config model.Config, context int) float64 {
	// Attention sees half the window twice, in float32, which takes twice as long.
	work := float64(2 * len(config.Layers) * context * config.Heads * config.HeadSize)
	for _, tensor := range m.Tensors {
		share := 1.0
		if len(tensor.Dims) == 3 {
			share = float64(config.ExpertsUsed) / float64(config.Experts)
		}
		if tensorname.Block(tensor.Name) >= 0 {
			work += share * float64(tensor.Shape().Len())
		}
	}
	return work
}

// Sequences returns windows that all want the same outputs.
func Sequences(windows [][]int32, outputs []int) []transformer.Sequence {
	sequences := make([]transformer.Sequence, len(windows))
	for i, window := range windows {
		sequences[i] = transformer.Sequence{Tokens: window, Outputs: outputs}
	}
	return sequences
}

// span returns the integers from first up to end.
func span(first, end int) (all []int) {
	for i := first; i < end; i++ {
		all = append(all, i)
	}
	return all
}

// evenPart is the size of the fewest, nearly equal parts of n that have at most limit each.
func evenPart(n, limit int) int {
	limit = max(1, limit)
	parts := max(1, kernels.RoundUp(n, limit)/limit)
	return max(1, kernels.RoundUp(n, parts)/parts)
}
