//go:build study

// These tests measure the intervals and the gate on the built-in model, which takes minutes.

package eval

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"qeval/codecs"
	"qeval/metrics"
)

func TestCoverageOnWikiText(t *testing.T) {
	folder := os.Getenv("QEVAL_WIKITEXT")
	if folder == "" {
		t.Skip("QEVAL_WIKITEXT is not set")
	}
	whole, err := Sweep(t.Context(), Config{Text: []string{filepath.Join(folder, "wiki.test.raw")}, Formats: []string{"q8_0", "q4_0", "q2_k"}}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	measureCoverage(t, whole)
}

func measureCoverage(t *testing.T, whole *Results) {
	const windows, trials = 32, 4000
	for _, row := range whole.Rows {
		for _, c := range []struct {
			metric   string
			sums     []float64
			estimate func([]float64, int, float64) metrics.Estimate
		}{
			{"kld", row.Windows.KLD, metrics.Mean},
			{"perplexity", row.Windows.NLL, metrics.Mean},
			{"perplexity_ratio", metrics.Difference(row.Windows.NLL, whole.Reference.Windows.NLL), metrics.Mean},
			{"top1", row.Windows.Top1, metrics.Share},
			{"delta_p_rms", row.Windows.DeltaPSquared, metrics.Mean},
		} {
			truth := c.estimate(c.sums, row.Windows.Tokens, metrics.Level).Value
			covers := func(sample []float64) float64 {
				if low, high := c.estimate(sample, row.Windows.Tokens, metrics.Level).Bounds(); low <= truth && truth <= high {
					return 100
				}
				return 0
			}
			random, drawn, adjacent := rand.New(rand.NewPCG(1, 2)), 0.0, 0.0
			for range trials {
				picks := random.Perm(len(c.sums))[:windows]
				slices.Sort(picks)
				sample := make([]float64, windows)
				for i, pick := range picks {
					sample[i] = c.sums[pick]
				}
				drawn += covers(sample) / trials
				adjacent += covers(c.sums[random.IntN(len(c.sums)-windows):][:windows]) / trials
			}
			report := t.Logf
			if drawn < 92 || drawn > 98 {
				report = t.Errorf
			}
			report("%s %s of %d windows: %.1f%% drawn across the text, %.1f%% adjacent", row.Name, c.metric, len(c.sums), drawn, adjacent)
		}
	}
}

// shuffled is an equally good encoder with other luck: it shuffles the columns before another
// codec sees them. It stores what that decodes to, in float32.
type shuffled struct {
	codecs.Codec
	seed uint64
}

func (s shuffled) Info() codecs.Info {
	inner := s.Codec.Info()
	return codecs.Info{Name: fmt.Sprintf("%s_luck%d", inner.Name, s.seed), Family: "luck", Origin: "test", Block: inner.Block, UsesImportance: inner.UsesImportance}
}

func (shuffled) Size(shape codecs.Shape) int { return 4 * shape.Len() }

func (s shuffled) Encode(dst []byte, in codecs.Input) error {
	order := rand.New(rand.NewPCG(s.seed, 0)).Perm(in.Cols)
	source := func(i int) int { return i - i%in.Cols + order[i%in.Cols] }
	shuffle := func(values []float32) []float32 {
		out := slices.Clone(values)
		for i := range out {
			out[i] = values[source(i)]
		}
		return out
	}
	in.Values, in.Importance = shuffle(in.Values), shuffle(in.Importance)
	packed := make([]byte, s.Codec.Size(in.Shape))
	if err := s.Codec.Encode(packed, in); err != nil {
		return err
	}
	s.Codec.Decode(in.Values, packed, in.Shape, 0)
	for i, value := range in.Values {
		binary.LittleEndian.PutUint32(dst[4*source(i):], math.Float32bits(value))
	}
	return nil
}

func (shuffled) Decode(dst []float32, src []byte, shape codecs.Shape, firstRow int) {
	for i := range dst {
		dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*(firstRow*shape.Cols+i):]))
	}
}

const lucks = 8

func TestGateRates(t *testing.T) {
	var formats []string
	for seed := range uint64(lucks) {
		for _, name := range DefaultFormats() {
			codec, err := codecs.Lookup(name)
			if err != nil {
				t.Fatal(err)
			}
			codecs.Register(shuffled{codec, seed})
			formats = append(formats, shuffled{codec, seed}.Info().Name)
		}
	}
	all, err := Sweep(t.Context(), Config{Formats: formats}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	measureRates(t, all)
}

func measureRates(t *testing.T, all *Results) {
	names := DefaultFormats()
	run := func(seed int) *Results {
		r := all.clone()
		r.Rows = r.Rows[seed*len(names):][:len(names)]
		for i := range r.Rows {
			r.Rows[i].Name = names[i]
		}
		return r
	}
	const pairs = lucks * (lucks - 1)
	const allEqual, oneEqual, oneWorse, worseWithLuck = "all rows equal", "one row equal", "one row 20% worse", "one row 20% worse, and luck"
	outcomes := map[string]map[Status]float64{allEqual: {}, oneEqual: {}, oneWorse: {}, worseWithLuck: {}}
	gate := func(kind string, baseline, current *Results, trials int) {
		verdict, err := Gate(baseline, current)
		if err != nil {
			t.Fatal(err)
		}
		outcomes[kind][verdict.Status] += 100 / float64(trials)
	}
	var squares float64
	for a := range lucks {
		for b := range lucks {
			if a == b {
				continue
			}
			gate(allEqual, run(a), run(b), pairs)
			for i, row := range run(b).Rows {
				luck := row.KLD.Value / run(a).Rows[i].KLD.Value
				squares += (luck - 1) * (luck - 1)
				for kind, factor := range map[string]float64{oneEqual: 1, oneWorse: 1.2 / luck, worseWithLuck: 1.2} {
					current, sums := run(a), *row.Windows
					sums.KLD = floats.ScaleTo(make([]float64, len(sums.KLD)), factor, sums.KLD)
					current.Rows[i].Windows, current.Rows[i].KLD = &sums, new(metrics.Mean(sums.KLD, sums.Tokens, metrics.Level))
					gate(kind, run(a), current, pairs*len(names))
				}
			}
		}
	}
	t.Logf("on %d windows, luck moves a divergence by %.1f%% RMS", all.Text.Windows, 100*math.Sqrt(squares/float64(pairs*len(names))))
	for kind, shares := range outcomes {
		t.Logf("%s: %.1f%% pass, %.1f%% inconclusive, %.1f%% fail", kind, shares[Pass], shares[Inconclusive], shares[Fail])
	}
	if outcomes[allEqual][Fail] >= 5 || outcomes[oneWorse][Fail] < 95 {
		t.Error("equal encoders must fail under 5% of the time, and one that is 20% worse at least 95%")
	}
}
