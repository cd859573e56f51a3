package eval

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/importance"
	"qeval/internal/recipes"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
	"qeval/runners"
)

const (
	// A probe that many tensors share can afford more text, which sets the level of their own probes.
	sharedContext, sharedWindows = 256, 8
	// Codecs are tried on the inputs of sampledWindows short ones, with feedback from fittedWindows whole ones.
	sampledWindows, fittedWindows = 4, 16
)

// A tunable is a tensor whose codec is to be chosen.
type tunable struct {
	weights.Tensor
	offers []offer
}

// An offer is one way to store a tensor, and the divergence that it is predicted to add.
type offer struct {
	codec codecs.Codec
	bytes int
	kld   float64
}

// A pricing predicts what each codec costs in each tensor.
//
// A tensor's divergence is taken to be proportional to the squared error of its outputs. One probe
// gives the factor, and a sample of rows gives each codec's error. Such probes are short and noisy,
// so they only share out what a longer probe of their whole kind measures.
type pricing struct {
	// plan is ProbeFormat's.
	plan     recipes.Plan
	uses     []use
	tunables []tunable
	// inBlocks are probed one by one on short, and the groups on long.
	inBlocks    []use
	kinds       [][]use
	roundings   []rounding
	short, long datasets.Windows
	// fitted is empty without feedback.
	fitted datasets.Windows
}

// A rounding is some tensors' inputs in 8 bits, in blocks of one length.
type rounding struct {
	uses  []use
	block int
}

// newPricing lists each tensor's offers, as yet without their divergences.
func newPricing(m *runners.Model, allowed []codecs.Codec, int8 bool) (*pricing, error) {
	recipe, err := recipes.Parse(ProbeFormat)
	if err != nil {
		return nil, err
	}
	p := &pricing{}
	if p.plan, err = recipe.Plan(m.Set, true); err != nil {
		return nil, fmt.Errorf("this model cannot be probed: %w", err)
	}
	probed := func(c recipes.Choice) bool { return c.Wanted != nil && !c.FellBack() }
	for _, c := range p.plan.Choices {
		if probed(c) && c.Source.Size() <= c.Bytes {
			return nil, fmt.Errorf("%s is stored in %s already; tune a copy of the model that has more bits", c.Source.Name, c.Source.Codec().Info().Name)
		} else if probed(c) {
			p.tunables = append(p.tunables, tunable{c.Source, offersFor(c.Source, allowed)})
		}
	}
	p.uses = usesOf(p.plan, m.HeadName(), probed)
	var head []use
	for _, u := range p.uses {
		i := slices.IndexFunc(p.kinds, func(kind []use) bool { return kind[0].kind() == u.kind() })
		if i < 0 {
			i, p.kinds = len(p.kinds), append(p.kinds, nil)
		}
		if p.kinds[i] = append(p.kinds[i], u); u.InBlocks {
			p.inBlocks = append(p.inBlocks, u)
		} else if u.name == tensorname.Head {
			head = []use{u}
		}
	}
	for _, block := range runners.Int8Blocks {
		for _, uses := range [][]use{p.inBlocks, head} {
			uses = slices.DeleteFunc(slices.Clone(uses), func(u use) bool {
				return !slices.ContainsFunc(p.offers(u), func(o offer) bool { return codecs.Int8Block(o.codec) == block })
			})
			if int8 && len(uses) > 0 {
				p.roundings = append(p.roundings, rounding{uses, block})
			}
		}
	}
	return p, nil
}

// offersFor takes the codecs whose blocks divide a tensor's rows or, if there are none, their fallbacks.
func offersFor(tensor weights.Tensor, allowed []codecs.Codec) (offers []offer) {
	experts, each := importance.Experts(tensor)
	fits := func(c codecs.Codec) bool { return each.Cols%c.Info().Block == 0 }
	for _, codec := range allowed {
		if fits(codec) || !slices.ContainsFunc(allowed, fits) {
			codec = codecs.Fit(codec, each.Cols)
			offers = append(offers, offer{codec: codec, bytes: experts * codec.Size(each)})
		}
	}
	return offers
}

func (p *pricing) offers(u use) []offer {
	return p.tunables[slices.IndexFunc(p.tunables, func(t tunable) bool { return t.Name == u.Source.Name })].offers
}

// cutText takes the probes' windows from the calibration text: if it is long enough, from the part
// after the calibrated windows, which importance and feedback have not been fitted to.
func (p *pricing) cutText(m *runners.Model, text datasets.Windows, calibrated int, feedback bool) {
	if p.fitted = (datasets.Windows{Context: text.Context}); feedback {
		p.fitted.Tokens = runners.Spread(text.Tokens[:calibrated], fittedWindows)
	}
	if rest := text.Tokens[calibrated:]; len(rest) >= sharedWindows {
		text.Tokens = rest
	}
	recut := func(context int) datasets.Windows {
		w := datasets.Windows{Context: min(context, text.Context), Protocol: text.Protocol}
		w.FirstScored = w.Context / 4
		for _, window := range text.Tokens {
			for first := 0; first+w.Context <= len(window); first += w.Context {
				piece := slices.Clone(window[first:][:w.Context])
				if bos, wanted := m.Tokenizer.BOS(); wanted {
					piece[0] = bos
				}
				w.Tokens = append(w.Tokens, piece)
			}
		}
		return w
	}
	p.short, p.long = recut(probeContext), recut(sharedContext)
	p.short.Tokens = runners.Spread(p.short.Tokens, affordableWindows(m.Model, p.short))
	p.long.Tokens = runners.Spread(p.long.Tokens, sharedWindows)
}

// sharedProbes has one for each of kinds, and then one for each of roundings.
func (p *pricing) sharedProbes() (probes []runners.Probe) {
	for _, kind := range p.kinds {
		probes = append(probes, probeOf(kind, false))
	}
	for _, r := range p.roundings {
		probe := runners.Probe{Int8Blocks: map[string]int{}}
		for _, u := range r.uses {
			probe.Int8Blocks[u.name] = r.block
		}
		probes = append(probes, probe)
	}
	return probes
}

func (p *pricing) sampledText() datasets.Windows {
	text := p.short
	text.Tokens = runners.Spread(text.Tokens, sampledWindows)
	return text
}

// work is what price tells the meter in all.
func (p *pricing) work(m *runners.Model) float64 {
	return runners.ProbeWork(m, p.short, singleProbes(p.inBlocks, false))*float64(len(p.short.Tokens)) +
		runners.ProbeWork(m, p.long, p.sharedProbes())*float64(len(p.long.Tokens)) + runners.SamplingWork(m, p.fitted, p.sampledText())
}

// measures are a use's output errors, with its offers for codecs, and its probe's divergence.
type measures struct {
	runners.OutputErrors
	kld float64
}

// price sets every offer's divergence, and drops those that cannot hold their tensor.
func (p *pricing) price(ctx context.Context, s *scoring, prober *runners.Prober) error {
	all, err := p.sample(ctx, s)
	if err != nil {
		return err
	}
	singles, err := meanDivergences(ctx, prober, p.short, singleProbes(p.inBlocks, false))
	if err != nil {
		return err
	}
	shared, err := meanDivergences(ctx, prober, p.long, p.sharedProbes())
	if err != nil {
		return err
	}
	for i, u := range p.inBlocks {
		all[u.name].kld = singles[i]
	}
	for i, kind := range p.kinds {
		for j, kld := range shareOut(shared[i], kind, func(u use) float64 { return all[u.name].kld }) {
			all[kind[j].name].kld = kld
		}
	}

	for _, u := range p.uses {
		m, offers := all[u.name], p.offers(u)
		for i := range offers {
			offers[i].kld += m.factor() * m.Codecs[i]
		}
	}
	for i, r := range p.roundings {
		inBlock := func(o offer) bool { return codecs.Int8Block(o.codec) == r.block }
		for j, kld := range shareOut(shared[len(p.kinds)+i], r.uses, func(u use) float64 {
			return all[u.name].factor() * all[u.name].Inputs[r.block]
		}) {
			offers := p.offers(r.uses[j])
			for k := range offers {
				if inBlock(offers[k]) {
					offers[k].kld += kld
				}
			}
		}
	}
	for i := range p.tunables {
		t := &p.tunables[i]
		if t.offers = slices.DeleteFunc(t.offers, func(o offer) bool { return math.IsNaN(o.kld) || math.IsInf(o.kld, 0) }); len(t.offers) == 0 {
			return fmt.Errorf("none of the formats can hold the weights of %s", t.Name)
		}
	}
	return nil
}

// factor is the divergence for each unit of output error.
func (m *measures) factor() float64 {
	if m.Probe == 0 {
		return 0
	}
	return m.kld / m.Probe
}

func (p *pricing) sample(ctx context.Context, s *scoring) (map[string]*measures, error) {
	sampler := runners.Sampler{Resources: s.Resources, Reference: s.Reference, Importance: s.Importance, Codecs: map[string][]codecs.Codec{}}
	var names strings.Builder
	for _, u := range p.uses {
		sampler.Probe = u.Codec
		for _, o := range p.offers(u) {
			sampler.Codecs[u.name] = append(sampler.Codecs[u.name], o.codec)
			fmt.Fprintln(&names, u.name, o.codec.Info().Name)
		}
	}
	text := p.sampledText()
	key := cache.NewKey("prices", s.Build, s.Reference.Hash, text.Hash(), p.fitted.Hash(), s.results.Calibration.Hash, names.String())
	var errors map[string]runners.OutputErrors
	if s.load(key, &errors) {
		s.Meter.Expect(-runners.SamplingWork(s.Reference, p.fitted, text))
	} else {
		s.Meter.Step("trying codecs")
		var err error
		if errors, err = sampler.OutputErrors(ctx, p.fitted, text); err != nil {
			return nil, err
		}
		s.save(key, errors)
	}
	all := map[string]*measures{}
	for _, u := range p.uses {
		if errors[u.name].Codecs == nil {
			return nil, fmt.Errorf("the model does not use its tensor %s, so it has no price", u.name)
		}
		all[u.name] = &measures{OutputErrors: errors[u.name]}
	}
	return all, nil
}

func meanDivergences(ctx context.Context, prober *runners.Prober, windows datasets.Windows, probes []runners.Probe) ([]float64, error) {
	sums, err := prober.Measure(ctx, windows, probes)
	means := make([]float64, len(sums))
	for i := range sums {
		means[i] = floats.Sum(sums[i]) / float64(len(windows.Tokens)*(windows.Context-1-windows.FirstScored))
	}
	return means, err
}

// shareOut divides a total among uses in proportion to their weights, or evenly if all are 0.
func shareOut(total float64, uses []use, weight func(use) float64) []float64 {
	shares := make([]float64, len(uses))
	for i, u := range uses {
		shares[i] = cmp.Or(weight(u), 1e-30)
	}
	floats.Scale(total/floats.Sum(shares), shares)
	return shares
}
