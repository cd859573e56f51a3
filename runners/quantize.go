package runners

import (
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"qeval/codecs"
	"qeval/internal/atomicfile"
	"qeval/internal/importance"
	"qeval/internal/recipes"
	"qeval/internal/weights"
	"qeval/kernels"
)

// partWeights is how many weights are read before their pages are given back.
const partWeights = 1 << 22

// A Quantized is a model's GGUF, ready to be written.
type Quantized struct {
	Set *weights.Set
	// Metadata is the model's, with its tokenizer's keys: see model.GGUFMetadata.
	Metadata weights.Metadata
	Plan     recipes.Plan
	// Importance is nil, or has passed Plan.CheckImportance.
	Importance *importance.Matrix
	// Rounded, unless nil, has the Plan's tensors as error feedback rounds them.
	Rounded *Rounded
}

// Write writes the file whole or not at all, and holds only a few rows of a tensor at a time.
// Progress may be nil, and is told the share of the weights that is done.
func (q Quantized) Write(ctx context.Context, path string, threads int, progress func(done float64)) error {
	metadata, headers, err := q.Plan.GGUF(q.Metadata)
	if err != nil {
		return err
	}
	if err := CheckOutput(path, q.Set); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		group, ctx := errgroup.WithContext(ctx)
		parts := make(chan []byte, 2)
		group.Go(func() error { return q.encode(ctx, parts, threads, progress) })
		group.Go(func() error {
			return weights.WriteGGUF(w, metadata, headers, func(i int, w io.Writer) error {
				return q.writeTensor(ctx, w, q.Plan.Choices[i], parts)
			})
		})
		return group.Wait()
	})
}

// encode sends the bytes of the tensors that change, and checks those that do not.
func (q Quantized) encode(ctx context.Context, parts chan<- []byte, threads int, progress func(float64)) error {
	done, total := 0, 0
	for _, c := range q.Plan.Choices {
		total += c.Source.Shape().Len()
	}
	advance := func(part codecs.Shape) {
		q.Set.Release()
		if done += part.Len(); progress != nil {
			progress(float64(done) / float64(total))
		}
	}
	send := func(part codecs.Encoded) error {
		advance(part.Size)
		select {
		case parts <- part.Bytes:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, c := range q.Plan.Choices {
		var err error
		switch {
		case q.Rounded != nil && q.Rounded.tensors[c.Source.Name] != nil:
			var whole codecs.Matrix
			if whole, err = q.Rounded.spill.get(q.Rounded.tensors[c.Source.Name], c.Source); err == nil {
				err = send(whole.(codecs.Encoded))
			}
		case c.Changes():
			err = q.Plan.EncodeInParts(ctx, c.Source, q.Importance, threads, partWeights, send)
		default:
			err = checkFinite(ctx, c.Source, threads, advance)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkFinite(ctx context.Context, t weights.Tensor, threads int, advance func(codecs.Shape)) error {
	shape, scratch := t.Shape(), make([][]float32, kernels.Threads(threads))
	step := max(1, partWeights/shape.Cols)
	for first := 0; first < shape.Rows; first += step {
		part := codecs.Shape{Rows: min(step, shape.Rows-first), Cols: shape.Cols}
		err := codecs.EachRun(ctx, part, threads, func(worker int, run codecs.Run) error {
			scratch[worker] = kernels.Resize(scratch[worker], run.Len())
			if t.ReadRows(scratch[worker], first+run.First); !kernels.AllFinite(scratch[worker]) {
				return fmt.Errorf("tensor %s has a weight that is NaN or infinite", t.Name)
			}
			return nil
		})
		if err != nil {
			return err
		}
		advance(part)
	}
	return nil
}

func (q Quantized) writeTensor(ctx context.Context, w io.Writer, c recipes.Choice, parts <-chan []byte) error {
	if !c.Changes() {
		_, err := c.Source.WriteTo(releasingWriter{ctx, w, q.Set})
		return err
	}
	for left := c.Bytes; left > 0; {
		select {
		case part := <-parts:
			if _, err := w.Write(part); err != nil {
				return err
			}
			left -= len(part)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A releasingWriter copies mapped bytes in pieces, so that their pages do not pile up.
type releasingWriter struct {
	ctx context.Context
	w   io.Writer
	set *weights.Set
}

func (r releasingWriter) Write(b []byte) (written int, err error) {
	for piece := range slices.Chunk(b, 2*partWeights) {
		if err := r.ctx.Err(); err != nil {
			return written, err
		}
		n, err := r.w.Write(piece)
		if written += n; err != nil {
			return written, err
		}
		r.set.Release()
	}
	return written, nil
}
