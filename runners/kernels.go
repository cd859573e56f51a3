package runners

import (
	"context"
	"slices"
	"time"

	"qeval/codecs"
	"qeval/internal/recipes"
	"qeval/internal/tensorname"
	"qeval/kernels"
	"qeval/metrics"
)

// The operations that are timed.
const (
	Encode     = "encode"
	Dequantize = "dequantize"
	Matvec     = "matvec"
	MatvecInt8 = "matvec_int8"
)

const (
	// timingSamples is enough for an interval of the median that leaves out the extremes.
	timingSamples = 9
	sampleTime    = 2 * time.Millisecond
	// cachedWeights is the size of a matrix in cache, and encodedWeights that of one whose encoding is timed.
	cachedWeights, encodedWeights = 1 << 18, 1 << 14
	// mostWeights is where a matrix out of cache is cut short, on a SIMD path and on the plain one.
	mostWeights, mostPlainWeights = 1 << 24, 1 << 20
	// memoryBytes is what the copies of a matrix fill to stay out of cache.
	memoryBytes = 256 << 20
)

// A Load is the matrices of one codec and shape.
type Load struct {
	Codec codecs.Codec
	Shape codecs.Shape
	Count int
}

// LoadsOf returns the matrices that a plan multiplies for each token: the blocks' and the head.
func LoadsOf(plan recipes.Plan) (loads []Load) {
	head := tensorname.Embedding
	if slices.ContainsFunc(plan.Choices, func(c recipes.Choice) bool { return c.Source.Name == tensorname.Head }) {
		head = tensorname.Head
	}
	for _, c := range plan.Choices {
		if !c.InBlocks && c.Source.Name != head {
			continue
		}
		shape := c.Source.Shape()
		at := slices.IndexFunc(loads, func(l Load) bool { return l.Shape == shape && l.Codec.Info().Name == c.Codec.Info().Name })
		if at < 0 {
			at, loads = len(loads), append(loads, Load{c.Codec, shape, 0})
		}
		loads[at].Count++
	}
	return loads
}

// A Trial is one thing to time.
type Trial struct {
	Operation string
	Path      kernels.Path
	// InCache trials take a few rows on one thread, with the activations prepared beforehand.
	InCache bool
}

// A Timing is a trial's speed over some loads, in weights a second.
type Timing struct {
	Trial
	Samples []float64
	// BytesPerWeight is what was read for each weight.
	BytesPerWeight float64
}

// Speed is the median of the samples.
func (t Timing) Speed() metrics.Estimate { return metrics.Median(t.Samples) }

// A KernelTimer times kernels on Gaussian weights. It switches the kernels' path, so no other may run meanwhile.
type KernelTimer struct {
	// Threads is for products out of cache.
	Threads int
	memory  []byte
}

// PlanSpeed times a plan's matvec on the fastest path, in cache, at its matrices' row lengths,
// with float activations and with 8-bit ones.
func PlanSpeed(ctx context.Context, plan recipes.Plan) (full, int8 Timing, err error) {
	timings, err := new(KernelTimer).Time(ctx, LoadsOf(plan), []Trial{{Matvec, kernels.Active(), true}, {MatvecInt8, kernels.Active(), true}})
	if err != nil {
		return full, int8, err
	}
	return timings[0], timings[1], nil
}

// Time checks and times every trial. A sample is all the loads' weights over the time that they would take.
func (t *KernelTimer) Time(ctx context.Context, loads []Load, trials []Trial) ([]Timing, error) {
	defer kernels.Use(kernels.Active())
	timings := make([]Timing, len(trials))
	for i, trial := range trials {
		timings[i] = Timing{Trial: trial, Samples: make([]float64, timingSamples)}
	}
	var total float64
	for _, load := range loads {
		total += float64(load.Count * load.Shape.Len())
	}
	for _, load := range loads {
		share := float64(load.Count*load.Shape.Len()) / total
		subject, works := subject{KernelTimer: t, Load: load, encoded: map[int]codecs.Encoded{}}, make([]work, len(trials))
		for i, trial := range trials {
			var err error
			if works[i], err = subject.prepare(ctx, trial); err != nil {
				return nil, err
			}
			timings[i].BytesPerWeight += share * float64(load.Codec.Size(load.Shape)) / float64(load.Shape.Len())
		}
		// The trials take turns, so that a passing disturbance spoils one sample of each.
		for sample := range timingSamples {
			for i, trial := range trials {
				if err := ctx.Err(); err != nil {
					return nil, err
				}
				kernels.Use(trial.Path)
				timings[i].Samples[sample] += share / works[i].rate()
			}
		}
	}
	for _, timing := range timings {
		for i, seconds := range timing.Samples {
			timing.Samples[i] = 1 / seconds
		}
	}
	return timings, nil
}

// Bandwidth measures how many bytes a second the timer's threads can read from memory.
func (t *KernelTimer) Bandwidth() float64 {
	const chunk = 8 << 20
	memory, samples := t.space(), make([]float64, timingSamples)
	for i := range samples {
		samples[i] = work(func() int {
			kernels.Parallel(t.Threads, memoryBytes/chunk, func(_, job int) { kernels.ReadAll(memory[job*chunk:][:chunk]) })
			return memoryBytes
		}).rate()
	}
	return metrics.Median(samples).Value
}

// space returns memory whose pages have all been written, as pages of zeros are shared.
func (t *KernelTimer) space() []byte {
	if t.memory == nil {
		t.memory = slices.Repeat([]byte{1}, memoryBytes)
	}
	return t.memory
}

// work does something once, and returns how much that was.
type work func() int

func (w work) rate() float64 {
	start, done := time.Now(), 0
	for {
		done += w()
		if elapsed := time.Since(start); elapsed >= sampleTime {
			return float64(done) / elapsed.Seconds()
		}
	}
}

// A subject is one load's matrices, encoded once for all trials.
type subject struct {
	*KernelTimer
	Load
	// encoded holds the matrices by their rows.
	encoded map[int]codecs.Encoded
	// copies of the matrix fill the memory, and next is the one that was read longest ago.
	copies [][]byte
	next   int
}

func (s *subject) rowsIn(weights int) int { return min(s.Shape.Rows, max(4, weights/s.Shape.Cols&^3)) }

// matrix encodes so many rows. A row-wise codec's rows repeat, which spares its search.
func (s *subject) matrix(ctx context.Context, rows int) (m codecs.Encoded, err error) {
	if m, ok := s.encoded[rows]; ok {
		return m, nil
	}
	shape := codecs.Shape{Rows: rows, Cols: s.Shape.Cols}
	if distinct := s.rowsIn(cachedWeights); rows > distinct && s.Codec.Info().RowWise {
		m, err = s.matrix(ctx, distinct)
		m.Size, m.Bytes = shape, slices.Repeat(m.Bytes, rows/distinct+1)
		m.Bytes = m.Bytes[:min(len(m.Bytes), s.Codec.Size(shape))]
	} else {
		m, err = codecs.Encode(ctx, s.Codec, "random weights", Gaussian(shape), nil, s.Threads)
	}
	s.encoded[rows] = m
	return m, err
}

func (s *subject) prepare(ctx context.Context, trial Trial) (work, error) {
	if trial.Operation == Encode {
		return s.encoding(trial.Path)
	}
	rows := s.rowsIn(cachedWeights)
	if !trial.InCache {
		rows = s.rowsIn(mostWeights)
	}
	if !trial.InCache && trial.Path == kernels.Plain && kernels.Fastest() != kernels.Plain && s.Codec.Info().RowWise {
		rows = s.rowsIn(mostPlainWeights)
	}
	kernels.Use(kernels.Fastest())
	m, err := s.matrix(ctx, rows)
	if err != nil {
		return nil, err
	}
	x := gaussianVector(m.Size.Cols)
	if err := checkKernel(m, x, trial); err != nil {
		return nil, err
	}

	source, threads := func() codecs.Encoded { return m }, 1
	if !trial.InCache {
		if source, err = s.cold(ctx, m); err != nil {
			return nil, err
		}
		threads = s.Threads
	}
	kernels.Use(trial.Path)
	out, row, product := make([]float32, rows), make([]float32, len(x)), new(codecs.Product)
	product.Prepare(m, x, trial.Operation == MatvecInt8)
	return func() int {
		switch from := source(); {
		case trial.Operation == Dequantize:
			for r := range rows {
				from.ReadRows(row, r)
			}
		case trial.InCache:
			product.Into(out, threads)
		default:
			product.Prepare(from, x, trial.Operation == MatvecInt8)
			product.Into(out, threads)
		}
		return m.Size.Len()
	}, nil
}

// cold returns a source of copies of m, which may be the first rows of the load's matrix, that are out of cache.
func (s *subject) cold(ctx context.Context, m codecs.Encoded) (func() codecs.Encoded, error) {
	if s.copies == nil {
		whole, err := s.matrix(ctx, s.rowsIn(mostWeights))
		if err != nil {
			return nil, err
		}
		stride := (len(whole.Bytes) + 63) &^ 63
		for at := 0; at == 0 || at+stride <= memoryBytes; at += stride {
			s.copies = append(s.copies, append(s.space()[at:at], whole.Bytes...))
		}
	}
	return func() codecs.Encoded {
		m.Bytes, s.next = s.copies[s.next][:len(m.Bytes)], (s.next+1)%len(s.copies)
		return m
	}, nil
}

func (s *subject) encoding(path kernels.Path) (work, error) {
	shape := codecs.Shape{Rows: s.rowsIn(encodedWeights), Cols: s.Shape.Cols}
	in := codecs.Input{Shape: shape, Name: "random weights", Values: codecs.ReadAll(Gaussian(shape)), Importance: gaussianVector(shape.Cols), Threads: 1}
	for i, v := range in.Importance {
		in.Importance[i] = 0.1 + v*v
	}
	dst := make([]byte, s.Codec.Size(shape))
	if err := checkEncoder(s.Codec, dst, in, path); err != nil {
		return nil, err
	}
	return func() int {
		// The check has shown that it succeeds.
		_ = s.Codec.Encode(dst, in)
		return shape.Len()
	}, nil
}
