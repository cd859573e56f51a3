package runners

import (
	"context"
	"runtime/debug"

	"qeval/codecs"
	"qeval/datasets/logits"
	"qeval/internal/importance"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
	"qeval/metrics"
)

// A Candidate is a version of the reference model.
type Candidate struct {
	Name string
	// Model holds the weights: it is the reference itself, unless another tool made them.
	Model *Model
	// Encode returns one of Model's tensors as the candidate stores it. Nil keeps them all.
	Encode func(context.Context, weights.Tensor) (weights.Tensor, error)
	// Done, unless nil, is called once Encode is no longer needed.
	Done func()
	// Logits, unless nil, are another engine's, and take the place of all these.
	Logits *logits.File
}

// TensorError is how far one of a candidate's tensors is from the reference's.
type TensorError struct {
	Name, Codec   string
	BitsPerWeight float64
	metrics.WeightSums
}

// A store gives a candidate's tensors, and encodes each only once. It keeps the head.
// Other tensors are dropped after use or, if more batches follow, spilled to a file.
type store struct {
	Candidate
	ctx        context.Context
	reference  *Model
	importance *importance.Matrix
	threads    int
	spills     bool
	// largestHead, unless 0, is the most bytes of a head to keep in memory. A larger one is read from the file.
	largestHead int

	errors []TensorError
	seen   map[string]*storedTensor
	spill  spill
	fault  firstFault
}

// A tensor of hugeWeights, such as a large model's head, fits in none of the gaps that
// earlier layers leave in the heap, so their memory is given back before it is encoded.
const hugeWeights = 1 << 28

// tensor implements transformer.Tensors.
func (s *store) tensor(name string) (codecs.Matrix, error) {
	source, exists := s.Model.Tensor(name)
	if !exists {
		return nil, nil
	}
	if known := s.seen[name]; known != nil {
		return s.spill.get(known, source)
	}

	tensor := source
	if s.Encode != nil {
		if source.Shape().Len() > hugeWeights {
			debug.FreeOSMemory()
		}
		var err error
		if tensor, err = s.Encode(s.ctx, source); err != nil {
			return nil, err
		}
	}
	known := &storedTensor{codec: tensor.Codec()}
	s.seen[name] = known
	s.measure(tensor)
	switch isHead := name == s.Model.HeadName(); {
	case sameCodec(tensor, source), isHead && (s.largestHead == 0 || tensor.Size() <= s.largestHead || !known.codec.Info().RowWise):
		known.matrix = tensor.Matrix
	case isHead:
		err := s.spill.put(known, tensor)
		known.matrix = spilledRows{*known, tensor.Shape(), &s.spill, &s.fault}
		return known.matrix, err
	case s.spills:
		return tensor.Matrix, s.spill.put(known, tensor)
	}
	return tensor.Matrix, nil
}

func sameCodec(a, b weights.Tensor) bool { return a.Codec().Info().Name == b.Codec().Info().Name }

// measure records a tensor's error, unless it is stored just as the reference's is.
func (s *store) measure(tensor weights.Tensor) {
	name := tensor.Name
	if name == tensorname.Head {
		name = s.reference.HeadName()
	}
	original, exists := s.reference.Tensor(name)
	if !exists || original.Shape() != tensor.Shape() || s.Model == s.reference && sameCodec(tensor, original) {
		return
	}
	// A converter widens vectors without being asked to.
	if e := compareTensors(original, tensor, s.importance, s.threads); e.Noise != 0 || !sameCodec(tensor, original) && len(tensor.Dims) > 1 {
		s.errors = append(s.errors, e)
	}
}

// int8Block is for a tensor already given out.
func (s *store) int8Block(name string) int { return codecs.Int8Block(s.seen[name].codec) }

func (s *store) close() {
	if s.spill.close(); s.Done != nil {
		s.Done()
	}
}
