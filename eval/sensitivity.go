package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
	"qeval/metrics"
	"qeval/runners"
)

// ProbeFormat stores every matrix in one 4-bit codec, whose block divides the rows of nearly all models.
const ProbeFormat = "blocks:iq4_nl+embedding=iq4_nl+head=iq4_nl"

const (
	// Each tensor's probe runs the rest of the model, so its windows are short.
	probeContext = 128
	// There are as many as probeWork multiplications allow, within these bounds.
	fewestProbeWindows, mostProbeWindows = 4, 16
	probeWork                            = 6e12
)

// Sensitivities say what each of a format's tensors loses while all others are the reference's.
type Sensitivities struct {
	Schema int `json:"schema"`
	Provenance
	Reference   Reference `json:"reference"`
	Text        Text      `json:"text"`
	Calibration Text      `json:"calibration,omitzero"`
	Format      string    `json:"format"`
	Activations string    `json:"activations"`
	// Tied says that token_embd and output are one tensor, measured at each end apart.
	Tied bool `json:"tied"`
	// Predicted is the sum over Tensors, and Measured is with all of them changed at once.
	Predicted metrics.Estimate `json:"predicted_kld"`
	Measured  metrics.Estimate `json:"measured_kld"`
	// Tensors are measured one by one. Kinds and Layers are sums of them.
	Tensors []Part `json:"tensors"`
	Kinds   []Part `json:"kinds"`
	Layers  []Part `json:"layers"`
}

// Part is a tensor, or all those of a kind or of a layer.
type Part struct {
	Name string `json:"name"`
	// Codec is empty if the tensors differ in it.
	Codec   string           `json:"codec,omitempty"`
	Weights int64            `json:"weights"`
	KLD     metrics.Estimate `json:"kld"`
	// Share is of the predicted total.
	Share float64 `json:"share"`
	// Density is the divergence for each weight, as a multiple of that of all parts.
	Density float64 `json:"density"`

	// sums has an entry for each window.
	sums []float64
}

// Sensitivity measures the divergence that each tensor causes in config's one format, ProbeFormat
// by default. Without Chunks, it takes a few windows from all over the text.
func Sensitivity(ctx context.Context, config Config, options Options) (*Sensitivities, error) {
	// Under feedback a tensor makes up for others' errors, so it cannot be measured alone.
	if rounding, _ := config.rounding(); len(config.Formats) > 1 || rounding != RoundNearest {
		return nil, errors.New("sensitivity takes one format, and rounds to nearest")
	}
	recipe, err := recipes.Parse(append(slices.Clone(config.Formats), ProbeFormat)[0])
	if err != nil {
		return nil, err
	}
	config.Kind = "sensitivity"
	s, err := startScoringOn(ctx, config, options, sensitivityCorpus)
	if err != nil {
		return nil, err
	}
	defer s.Reference.Close()
	plan, err := recipe.Plan(s.Reference.Set, true)
	if err != nil {
		return nil, err
	}
	source, err := s.importanceFor(ctx, []recipes.Plan{plan}, config, options)
	if err != nil {
		return nil, err
	}
	uses := usesOf(plan, s.Reference.HeadName(), recipes.Choice.Changes)
	if len(uses) == 0 {
		return nil, fmt.Errorf("the model is stored as %s already, so no tensor would change", recipe.Name)
	}

	probes := append(singleProbes(uses, s.Int8), probeOf(uses, s.Int8))
	s.Meter.Expect(runners.ProbeWork(s.Reference, s.Windows, probes) * float64(len(s.Windows.Tokens)))
	prober, release := s.prober(ctx, plan, source)
	defer release()
	sums, err := prober.Measure(ctx, s.Windows, probes)
	if err != nil {
		return nil, err
	}
	result := &Sensitivities{
		Schema: Schema, Provenance: s.results.Provenance, Reference: s.results.Reference, Text: s.results.Text,
		Calibration: source.describe(), Format: recipe.Name, Activations: s.results.Activations, Tied: s.Reference.HeadName() != tensorname.Head,
	}
	result.fill(uses, sums)
	return result, nil
}

func sensitivityCorpus(ctx context.Context, m *model.Model, config Config, options Options) (corpus, error) {
	config.Context = cmp.Or(config.Context, min(probeContext, m.TrainedContext))
	text, err := evaluationCorpus(ctx, m, config, options)
	if err == nil && config.Chunks == 0 {
		text.Tokens = runners.Spread(text.Tokens, affordableWindows(m, text.Windows))
	}
	return text, err
}

// affordableWindows is how many such windows each tensor's probe gets.
func affordableWindows(m *model.Model, windows datasets.Windows) int {
	var probes []runners.Probe
	for _, tensor := range m.Tensors {
		if len(tensor.Dims) > 1 {
			probes = append(probes, runners.Probe{Tensors: []string{tensor.Name}})
		}
	}
	affordable := probeWork / runners.ProbeWork(&runners.Model{Model: m}, windows, probes)
	return int(min(max(affordable, fewestProbeWindows), mostProbeWindows))
}

// A use is a tensor at one place in the model. A tied embedding has two.
type use struct {
	// name is as a probe has it.
	name string
	recipes.Choice
}

// usesOf lists the uses of the wanted tensors, from the model's input to its output.
func usesOf(plan recipes.Plan, headName string, wanted func(recipes.Choice) bool) []use {
	var uses, head []use
	for _, c := range plan.Choices {
		if wanted(c) && c.Source.Name == headName {
			head = []use{{tensorname.Head, c}}
		}
		if wanted(c) && c.Source.Name != tensorname.Head {
			uses = append(uses, use{c.Source.Name, c})
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return a.layer() - b.layer() })
	return append(uses, head...)
}

func (u use) layer() int {
	_, layer := tensorname.Place(u.name)
	return layer
}

func (u use) kind() string {
	kind, _ := tensorname.Place(u.name)
	return kind
}

// probeOf changes all of uses at once, with their inputs rounded as their codecs' are if int8 is set.
func probeOf(uses []use, int8 bool) runners.Probe {
	probe := runners.Probe{Int8Blocks: map[string]int{}}
	for _, u := range uses {
		probe.Tensors = append(probe.Tensors, u.name)
		if int8 && u.name != tensorname.Embedding {
			probe.Int8Blocks[u.name] = codecs.Int8Block(u.Codec)
		}
	}
	return probe
}

func singleProbes(uses []use, int8 bool) (probes []runners.Probe) {
	for i := range uses {
		probes = append(probes, probeOf(uses[i:i+1], int8))
	}
	return probes
}

// prober calibrates and encodes only when a probe is not in the cache.
func (s *scoring) prober(ctx context.Context, plan recipes.Plan, source importanceSource) (_ *runners.Prober, release func()) {
	calibrate := s.calibrator(ctx, source)
	encode := func(ctx context.Context, tensor weights.Tensor) (weights.Tensor, error) {
		if err := calibrate(); err != nil {
			return tensor, err
		}
		return s.nearest(plan).Encode(ctx, tensor)
	}
	tensors, release := runners.Keep(ctx, runners.Candidate{Model: s.Reference, Encode: encode}, s.Threads)
	key := cache.NewKey("", plan.Key(), source.describe().Hash)
	return &runners.Prober{Resources: s.Resources, Reference: s.Reference, Candidate: tensors, Key: key}, release
}

// fill takes the sums of each use's probe, and then of the one of them all.
func (s *Sensitivities) fill(uses []use, sums [][]float64) {
	var whole []Part
	for i, u := range uses {
		part := Part{Codec: u.Codec.Info().Name, Weights: int64(u.Source.Shape().Len()), sums: sums[i]}
		whole, s.Tensors, s.Kinds = addPart(whole, "", part), addPart(s.Tensors, u.name, part), addPart(s.Kinds, u.kind(), part)
		if u.layer() >= 0 {
			s.Layers = addPart(s.Layers, fmt.Sprint("blk.", u.layer()), part)
		}
	}
	mean := func(sums []float64) metrics.Estimate {
		return metrics.Mean(sums, s.Text.Tokens/s.Text.Windows, metrics.Level).Map(func(x float64) float64 { return max(x, 0) })
	}
	s.Predicted, s.Measured = mean(whole[0].sums), mean(sums[len(uses)])
	for _, parts := range [][]Part{s.Tensors, s.Kinds, s.Layers} {
		for i := range parts {
			p := &parts[i]
			if p.KLD = mean(p.sums); s.Predicted.Value > 0 {
				p.Share = p.KLD.Value / s.Predicted.Value
				p.Density = p.Share * float64(whole[0].Weights) / float64(p.Weights)
			}
		}
	}
}

// addPart adds more to the part of that name, which may be new.
func addPart(parts []Part, name string, more Part) []Part {
	i := slices.IndexFunc(parts, func(p Part) bool { return p.Name == name })
	if i < 0 {
		i, parts = len(parts), append(parts, Part{Name: name, Codec: more.Codec, sums: make([]float64, len(more.sums))})
	}
	if parts[i].Codec != more.Codec {
		parts[i].Codec = ""
	}
	parts[i].Weights += more.Weights
	floats.Add(parts[i].sums, more.sums)
	return parts
}
