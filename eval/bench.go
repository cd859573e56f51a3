package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"qeval/codecs"
	"qeval/internal/recipes"
	"qeval/kernels"
	"qeval/runners"
)

// DefaultShape is the matrix that Bench times when it is given neither a shape nor a model.
const DefaultShape = "4096x4096"

// Bench checks and times each format's kernels on every path, in cache and out of it, on random weights
// of config's Shape, or of the shapes of its Model. A wrong result is an error. Options.Threads is for
// the products out of cache, and 0 means one. Nothing else in the process may use the kernels meanwhile.
func Bench(ctx context.Context, config Config, options Options) (*Results, error) {
	config.Kind = KindBench
	names, err := config.formatNames()
	if err != nil {
		return nil, err
	}
	resources, err := options.resources("timing")
	if err != nil {
		return nil, err
	}
	results := newResults(config)
	loads, shape, err := planBench(ctx, results, names, options)
	if err != nil {
		return nil, err
	}

	timer := runners.KernelTimer{Threads: max(1, options.Threads)}
	results.Machine.Bandwidth = timer.Bandwidth()
	resources.Meter.Expect(float64(len(names)))
	for i := range results.Rows {
		row := &results.Rows[i]
		resources.Meter.Step(row.Name)
		if row.Error == "" {
			timings, err := timer.Time(ctx, loads[i], everyTrial())
			if err != nil {
				return nil, err
			}
			row.setTimings(timings, shape, timer.Threads, results.Machine.Bandwidth)
		}
		resources.Meter.Advance(1)
	}
	results.Notes = append(results.Notes, "Every kernel that was timed agrees with decoding in plain Go and multiplying in float64.")
	results.Rank()
	return results, nil
}

// everyTrial leaves out only encoding out of cache, where the search is the same.
func everyTrial() (trials []runners.Trial) {
	for _, path := range kernels.Paths() {
		trials = append(trials, runners.Trial{Operation: runners.Encode, Path: path, InCache: true})
		for _, inCache := range []bool{true, false} {
			for _, operation := range []string{runners.Dequantize, runners.Matvec, runners.MatvecInt8} {
				trials = append(trials, runners.Trial{Operation: operation, Path: path, InCache: inCache})
			}
		}
	}
	return trials
}

// planBench gives each format a row, and returns what to time for each, and a name for the shapes.
func planBench(ctx context.Context, results *Results, names []string, options Options) (loads [][]runners.Load, label string, err error) {
	var plan func(name string, row *Row) ([]runners.Load, error)
	switch config := results.Config; {
	case config.Model != "" && config.Shape != "":
		return nil, "", errors.New("give a model or a shape, not both")
	case config.Model != "":
		m, err := openModel(ctx, config.Model, options)
		if err != nil {
			return nil, "", err
		}
		defer m.Close()
		label, results.Reference = "the model's shapes", Reference{Name: m.Name, Architecture: m.Architecture}
		plan = func(name string, row *Row) ([]runners.Load, error) {
			recipe, err := recipes.Parse(name)
			if err != nil {
				return nil, err
			}
			p, err := recipe.Plan(m.Set, true)
			row.Family, row.Size = recipe.Family, sizeOf(p, nil)
			return runners.LoadsOf(p), err
		}
	default:
		shape, err := parseShape(cmp.Or(config.Shape, DefaultShape))
		if err != nil {
			return nil, "", err
		}
		label = fmt.Sprintf("%dx%d", shape.Rows, shape.Cols)
		plan = func(name string, row *Row) ([]runners.Load, error) { return loadOfShape(name, shape, row) }
	}
	for _, name := range names {
		row := Row{Name: name}
		load, err := plan(name, &row)
		if errors.Is(err, recipes.ErrUnused) {
			row = Row{Name: name, Family: row.Family, Error: err.Error()}
		} else if err != nil {
			return nil, "", err
		}
		results.Rows, loads = append(results.Rows, row), append(loads, load)
	}
	return loads, label, nil
}

func loadOfShape(name string, shape codecs.Shape, row *Row) ([]runners.Load, error) {
	codec, err := codecs.Lookup(strings.TrimPrefix(name, "blocks:"))
	if err != nil {
		if _, notRecipe := recipes.Parse(name); notRecipe == nil {
			err = fmt.Errorf("%s chooses codecs by tensor, so it needs a model in place of a shape", name)
		}
		return nil, err
	}
	info, size := codec.Info(), codec.Size(shape)
	row.Family, row.Size = info.Family, Size{BitsPerWeight: 8 * float64(size) / float64(shape.Len()), Bytes: int64(size)}
	if shape.Cols%info.Block != 0 {
		err = fmt.Errorf("%s's block of %d does not divide rows of %d: %w", name, info.Block, shape.Cols, recipes.ErrUnused)
	}
	return []runners.Load{{Codec: codec, Shape: shape, Count: 1}}, err
}

// parseShape reads ROWSxCOLUMNS.
func parseShape(text string) (shape codecs.Shape, err error) {
	const longestSide = 1 << 20
	rows, cols, _ := strings.Cut(strings.NewReplacer("X", "x", "×", "x", " ", "").Replace(text), "x")
	shape.Rows, _ = strconv.Atoi(rows)
	shape.Cols, _ = strconv.Atoi(cols)
	if min(shape.Rows, shape.Cols) < 1 || max(shape.Rows, shape.Cols) > longestSide {
		err = fmt.Errorf("the shape is %q; give ROWSxCOLUMNS, such as %s, each from 1 to %d", text, DefaultShape, longestSide)
	}
	return shape, err
}

// setTimings records timings, and as the row's speeds those in cache on the active path.
func (s *Speeds) setTimings(timings []runners.Timing, shape string, threads int, bandwidth float64) {
	for _, t := range timings {
		m := Measurement{Operation: t.Operation, Path: string(t.Path), InCache: t.InCache, Shape: shape, Threads: 1, Speed: t.Speed(), Samples: t.Samples}
		if !t.InCache && t.Operation != runners.Dequantize {
			m.Threads = threads
		}
		// The bandwidth is that of all the threads.
		if !t.InCache && m.Threads == threads {
			m.BandwidthShare = m.Speed.Value * t.BytesPerWeight / bandwidth
		}
		s.Measurements = append(s.Measurements, m)
		if !t.InCache || t.Path != kernels.Active() {
			continue
		}
		switch t.Operation {
		case runners.Encode:
			s.Encode = &m.Speed
		case runners.Dequantize:
			s.Dequantize = &m.Speed
		case runners.Matvec:
			s.Matvec = &m.Speed
		case runners.MatvecInt8:
			s.MatvecInt8 = &m.Speed
		}
	}
}
