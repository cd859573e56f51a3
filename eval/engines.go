package eval

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"qeval/datasets/logits"
	"qeval/internal/model"
	"qeval/runners"
)

// engines are the candidates that are another engine's logits.
type engines struct {
	// files are by label.
	files map[string]*logits.File
	// windows is the first file that has its tokens, if any has, and windowsName its name.
	windows     *logits.File
	windowsName string
}

// openEngines must be followed by close, even after an error.
func openEngines(specs []candidateSpec) (engines, error) {
	e := engines{files: map[string]*logits.File{}}
	for _, spec := range specs {
		file, err := logits.Open(spec.path)
		if errors.Is(err, logits.ErrOtherKind) {
			continue
		} else if err != nil {
			return e, err
		}
		if e.files[spec.label] = file; e.windows == nil && file.HasTokens() {
			e.windows, e.windowsName = file, filepath.Base(spec.path)
		}
	}
	return e, nil
}

func (e engines) close() {
	for _, file := range e.files {
		_ = file.Close()
	}
}

// corpus is a corpusSource that takes a file's windows if config has no text.
func (e engines) corpus(ctx context.Context, m *model.Model, config Config, options Options) (corpus, error) {
	if e.windows == nil || len(config.Text) > 0 || config.Chunks < 0 || m.TokenizerError != nil {
		return evaluationCorpus(ctx, m, config, options)
	}
	settings, err := m.Config(1)
	if err != nil {
		return corpus{}, err
	}
	windows, err := e.windows.Windows(config.Chunks, settings.Vocabulary, m.Tokenizer)
	if err != nil {
		return corpus{}, err
	}
	refuse := func(flag string, asked, its any) (corpus, error) {
		return corpus{}, fmt.Errorf("the windows are those of %s, which has %s %v, not %v; leave out %[2]s", e.windowsName, flag, its, asked)
	}
	switch {
	case config.Chunks > len(windows.Tokens):
		return refuse("--chunks", config.Chunks, len(windows.Tokens))
	case config.Context != 0 && config.Context != windows.Context:
		return refuse("--context", config.Context, windows.Context)
	case config.Protocol != "" && !strings.EqualFold(config.Protocol, string(windows.Protocol)):
		return refuse("--protocol", config.Protocol, windows.Protocol)
	}
	return corpus{windows, "the tokens of " + e.windowsName}, nil
}

// addEngine adds a row that is never cached: telling that its file is unchanged would take a reading of it all.
func (s *scoring) addEngine(spec candidateSpec, file *logits.File) error {
	settings, err := s.Reference.Config(s.Windows.Context)
	if err == nil {
		err = file.Match(s.Windows, settings.Vocabulary, s.Reference.Tokenizer)
	}
	if err != nil {
		return err
	}
	s.pending = append(s.pending, pendingRow{Candidate: runners.Candidate{Name: spec.label, Logits: file}})
	s.results.Rows = append(s.results.Rows, Row{Name: spec.label, Family: "logits", Size: Size{BitsPerWeight: spec.bits, DeclaredBits: spec.bits > 0}})
	return nil
}

func (s *scoring) fillFromLogits(row *Row, outcome runners.Outcome) {
	cut := outcome.CutOff
	if outcome.Err == nil && cut.Impossible > 0 {
		outcome.Err = fmt.Errorf("the file is damaged: at %d of its positions, the probabilities do not sum to 1", cut.Impossible)
	}
	if outcome.Err != nil {
		row.fail(outcome.Err)
		return
	}
	if s.setScores(row, outcome); row.Error != "" {
		return
	}
	note := func(when bool, format string, args ...any) {
		if when {
			row.Notes = append(row.Notes, fmt.Sprintf(format, args...))
		}
	}
	tokens := s.results.Text.Tokens
	note(cut.Positions > 0, "the tokens that llama.cpp cut off, with %.2g%% of the reference's probability, count as one outcome, "+
		"which can only lower the divergence", 100*cut.Mass/float64(tokens))
	note(cut.TrueTokens > 0, "perplexity is not measured, as %d of the %d true tokens are cut off; it is at least %.5g", cut.TrueTokens, tokens, row.Perplexity.Value)
	note(len(s.Tasks) > 0, "tasks are not measured from logits")
	cut.Withhold(&row.Scores)
}
