package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/runners"
)

// Compare measures config's Candidates, which any tool may have made, against its Model.
//
// A candidate is a GGUF file, a Hugging Face folder, either on the hub, or a file of another
// engine's logits, optionally followed by ",label=NAME" and ",bits=N". Without a Text, a file
// of llama.cpp's logits gives the windows. Errors and interruption are as for Sweep.
func Compare(ctx context.Context, config Config, options Options) (*Results, error) {
	config.Kind = KindCompare
	specs, err := parseCandidates(config.Candidates)
	if err != nil {
		return nil, err
	}
	engines, err := openEngines(specs)
	defer engines.close()
	if err != nil {
		return nil, err
	}
	s, err := startScoringOn(ctx, config, options, engines.corpus)
	if err != nil {
		return nil, err
	}
	defer s.Reference.Close()
	var names []string
	for _, spec := range specs {
		names = append(names, spec.label)
	}
	mine, err := s.results.takeShard(names, options)
	if err != nil {
		return nil, err
	}

	for i, spec := range specs {
		if !mine(i) {
			continue
		}
		if file := engines.files[spec.label]; file != nil {
			if err := s.addEngine(spec, file); err != nil {
				return nil, err
			}
			continue
		}
		m, err := admitModel(ctx, spec.path, options)
		if err != nil {
			return nil, err
		}
		defer m.Close()
		settings, err := s.settingsOf(m)
		if err = errors.Join(s.Reference.Mismatch(m.Model), err); err != nil {
			return nil, fmt.Errorf("%s: %w", spec.path, err)
		}
		plan, err := recipes.Recipe{}.Plan(m.Set, false)
		if err != nil {
			return nil, err
		}
		row := Row{Name: spec.label, Family: "file", Size: sizeOf(plan, nil)}
		row.FileBytes = totalSize(m.Paths)
		if spec.bits > 0 {
			row.Size = Size{BitsPerWeight: spec.bits, DeclaredBits: true, Embedding: row.Embedding, Head: row.Head}
		}
		var stored []string
		for _, choice := range plan.Choices {
			stored = append(stored, choice.Source.Name, choice.Codec.Info().Name)
		}
		s.add(row, runners.Candidate{Model: m}, m.Hash, settings, stored)
	}
	return s.finish(ctx, nil)
}

// settingsOf returns a candidate's settings for the text and for each file of tasks.
func (s *scoring) settingsOf(m *runners.Model) ([]model.Config, error) {
	contexts := []int{s.Windows.Context}
	for _, tasks := range s.Tasks {
		contexts = append(contexts, tasks.Context)
	}
	settings := make([]model.Config, len(contexts))
	for i, context := range contexts {
		var err error
		if settings[i], err = m.Config(context); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func totalSize(paths []string) (size int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

type candidateSpec struct {
	path, label string
	bits        float64
}

var candidateSetting = regexp.MustCompile(`^(.+),(label|bits)=(.*)$`)

func parseCandidates(texts []string) ([]candidateSpec, error) {
	if len(texts) == 0 {
		return nil, errors.New("there is no candidate to compare")
	}
	specs := make([]candidateSpec, len(texts))
	for i, text := range texts {
		spec := &specs[i]
		for match := candidateSetting.FindStringSubmatch(text); match != nil; match = candidateSetting.FindStringSubmatch(text) {
			text = match[1]
			if match[2] == "label" {
				spec.label = match[3]
			} else if spec.bits, _ = strconv.ParseFloat(match[3], 64); !(spec.bits > 0 && spec.bits <= 64) {
				return nil, fmt.Errorf("%s: bits must be a number above 0 and at most 64", texts[i])
			}
		}
		if spec.path = text; text == "" {
			return nil, errors.New("a candidate's path is empty")
		}
	}
	// A row takes its file's name, or the whole path where two files share one.
	short := func(spec candidateSpec) string {
		path := strings.TrimRight(spec.path, `/\`)
		return cmp.Or(spec.label, path[1+strings.LastIndexAny(path, `/\`):], spec.path)
	}
	labelled := slices.Clone(specs)
	for i, spec := range specs {
		labelled[i].label = short(spec)
		for j, other := range specs {
			if j != i && spec.label == "" && short(other) == short(spec) {
				labelled[i].label = spec.path
			}
		}
		if slices.ContainsFunc(labelled[:i], func(earlier candidateSpec) bool { return earlier.label == labelled[i].label }) {
			return nil, fmt.Errorf("two candidates are named %s; give one a label with PATH,label=NAME", labelled[i].label)
		}
	}
	return labelled, nil
}
