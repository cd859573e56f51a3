package reports

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot"

	"qeval/eval"
	"qeval/metrics"
)

var kldAxis = axis{title: "KL divergence (nats)", log: true}

// figures are all the plots that the results have the data for.
func figures(r *eval.Results, o Options) []*figure {
	rows := slices.DeleteFunc(Options{}.sorted(r), func(row *eval.Row) bool { return row.Error != "" })
	sizeAxis, size := sizeOf(r)
	perplexity := scatter{x: sizeAxis, y: axis{title: "perplexity", log: true}, joined: true, guideLabel: "reference",
		bars: "the 95% intervals of its ratio to the reference's"}
	if reference := r.Reference.Perplexity; reference != nil {
		perplexity.guide = func(float64) float64 { return reference.Value }
		// A row's own interval is nearly all the text's, and would hide every difference between rows.
		perplexity.dots = dots(rows, size, func(row *eval.Row) *metrics.Estimate { return scaled(row.PerplexityRatio, reference.Value) })
	}
	return slices.DeleteFunc([]*figure{
		scatter{x: sizeAxis, y: kldAxis, joined: true, dots: dots(rows, size, kldOf)}.
			figure("kld", "KL divergence against size", o),
		perplexity.figure("perplexity", "Perplexity against size", o),
		speedFigure(r, rows, o),
		quantileFigure(rows, o),
		positionFigure(rows, o),
		layerFigure(rows, o),
		errorMapFigure(rows, o),
		gaussianFigure(rows, o),
	}, func(f *figure) bool { return f == nil })
}

// modelsFigure has a curve for each model.
func modelsFigure(all []*eval.Results, o Options) *figure {
	models := scoredModels(all)
	sizeAxis, size := sizeOf(models...)
	s := scatter{x: sizeAxis, y: kldAxis, joined: true}
	for _, r := range models {
		for _, d := range offFront(dots(o.sorted(r), size, kldOf)) {
			d.series = titleOf(r, all)
			s.dots = append(s.dots, d)
		}
	}
	return s.figure("models", "KL divergence against size for each model", o)
}

type reading func(*eval.Row) *metrics.Estimate

func kldOf(row *eval.Row) *metrics.Estimate { return row.KLD }

func metricOf(key string) reading {
	all := eval.Metrics()
	return all[slices.IndexFunc(all, func(m eval.Metric) bool { return m.Key == key })].Of
}

// sizeOf is the blocks' bits if each model's rows store embedding and head alike, and else all tensors'.
func sizeOf(all ...*eval.Results) (axis, reading) {
	for _, r := range all {
		stored := map[[2]string]bool{}
		for _, row := range r.Rows {
			if row.KLD != nil {
				stored[[2]string{row.Embedding, row.Head}] = true
			}
		}
		if len(stored) > 1 {
			return axis{title: "bits per weight, all tensors"}, func(row *eval.Row) *metrics.Estimate {
				return cmp.Or(metricOf("total_bits_per_weight")(row), metricOf("bits_per_weight")(row))
			}
		}
	}
	return axis{title: "bits per weight"}, metricOf("bits_per_weight")
}

func dots(rows []*eval.Row, x, y reading) []dot {
	var found []dot
	for _, row := range rows {
		if x(row) != nil && y(row) != nil {
			found = append(found, dot{row.Name, row.Family, *x(row), *y(row), row.Pareto})
		}
	}
	return found
}

// offFront is for plots whose axes are not those of the Pareto front.
func offFront(dots []dot) []dot {
	return each(dots, func(d dot) dot { d.front = false; return d })
}

func speedFigure(r *eval.Results, rows []*eval.Row, o Options) *figure {
	key, title := "matvec", "matvec (G weights/s)"
	if r.Activations == "int8" || len(dots(rows, metricOf(key), metricOf(key))) == 0 {
		key, title = "matvec_int8", "matvec, 8-bit activations (G weights/s)"
	}
	speed := func(row *eval.Row) *metrics.Estimate { return scaled(metricOf(key)(row), 1e-9) }
	if r.Kind == eval.KindBench {
		return scatter{x: axis{title: "bits per weight"}, y: axis{title: title, log: true}, dots: dots(rows, metricOf("bits_per_weight"), speed)}.
			figure("speed", "Speed in cache against size", o)
	}
	return scatter{x: axis{title: title}, y: kldAxis, dots: offFront(dots(rows, speed, kldOf))}.
		figure("speed", "Quality against speed in cache", o)
}

func quantileFigure(rows []*eval.Row, o Options) *figure {
	// Log odds spread the tail out.
	odds := func(p float64) float64 { return math.Log10(p / (1 - p)) }
	ticks := each([]float64{0.1, 0.5, 0.9, 0.99, 0.999}, func(p float64) plot.Tick { return plot.Tick{Value: odds(p), Label: percent(p)} })
	lines := each(rows, func(row *eval.Row) curve {
		line := curve{label: row.Name}
		for _, q := range row.KLDQuantiles {
			if 0 < q.P && q.P < 1 {
				line.x, line.y = append(line.x, odds(q.P)), append(line.y, q.Estimate)
			}
		}
		return line
	})
	return curves{axis{title: "share of tokens", ticks: ticks}, kldAxis, lines}.
		figure("quantiles", "The divergence that a share of the tokens stays below.", o)
}

func positionFigure(rows []*eval.Row, o Options) *figure {
	lines := each(rows, func(row *eval.Row) curve {
		return curve{
			row.Name,
			each(row.ByPosition, func(b metrics.Bucket) float64 { return 1 + (b.From+b.To)/2 }),
			each(row.ByPosition, func(b metrics.Bucket) metrics.Estimate { return b.KLD }),
		}
	})
	return curves{axis{title: "tokens of context", log: true}, kldAxis, lines}.
		figure("positions", "Divergence by position in the window, the unscored first ones included.", o)
}

func layerFigure(rows []*eval.Row, o Options) *figure {
	depth := 0
	lines := each(rows, func(row *eval.Row) curve {
		line := curve{label: row.Name}
		for layer, value := range row.Layers {
			line.x, line.y = append(line.x, float64(layer)), append(line.y, metrics.Estimate{Value: value})
		}
		depth = max(depth, len(row.Layers))
		return line
	})
	var ticks []plot.Tick
	for layer := 0; layer < depth; layer += (depth + 7) / 8 {
		ticks = append(ticks, plot.Tick{Value: float64(layer), Label: fmt.Sprint(layer)})
	}
	return curves{axis{title: "layer", ticks: ticks}, axis{title: "relative error of the output", log: true}, lines}.
		figure("layers", "The error of each layer's output, relative to the reference's.", o)
}

func gaussianFigure(rows []*eval.Row, o Options) *figure {
	// The limit is the gap of an error whose SQNR is 0.
	limit := func(bits float64) float64 { return *metrics.WeightError{SQNR: new(0.0)}.GaussianGap(bits) }
	// The gap says how many bits the tensors whose error was measured take.
	bits := func(row *eval.Row) *metrics.Estimate {
		if gap := metricOf("gaussian_gap_db")(row); gap != nil && row.BitsPerWeight > 0 {
			return &metrics.Estimate{Value: (gap.Value + *row.Weights.SQNR) / limit(1)}
		}
		return nil
	}
	return scatter{
		x: axis{title: "bits per weight"}, y: axis{title: "SQNR (dB)"}, guide: limit, guideLabel: "Gaussian limit",
		dots: offFront(dots(rows, bits, metricOf("sqnr_db"))),
	}.figure("gaussian", "Weight error against the best that any code can do on independent Gaussian weights", o)
}
