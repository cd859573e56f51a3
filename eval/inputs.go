package eval

import (
	"cmp"
	"context"

	"qeval/datasets"
	"qeval/internal/builtin"
	"qeval/internal/model"
	"qeval/internal/weights"
	"qeval/runners"
)

// openModel opens the built-in model for an empty spec.
func openModel(ctx context.Context, spec string, options Options) (*model.Model, error) {
	if spec != "" {
		return model.Open(ctx, spec, options.downloads())
	}
	set, err := weights.OpenTrustedGGUF("the built-in model", builtin.Model)
	if err != nil {
		return nil, err
	}
	return model.FromSet(set, "built-in model")
}

// admitModel opens a model and reads it once.
func admitModel(ctx context.Context, spec string, options Options) (*runners.Model, error) {
	opened, err := openModel(ctx, spec, options)
	if err != nil {
		return nil, err
	}
	return runners.Admit(ctx, opened, options.Threads)
}

// A corpus is a text cut for one model.
type corpus struct {
	datasets.Windows
	name string
}

// evaluationCorpus cuts config's text. The protocol's usual context gives way to a shorter trained one.
func evaluationCorpus(ctx context.Context, m *model.Model, config Config, options Options) (corpus, error) {
	protocol, err := datasets.ParseProtocol(cmp.Or(config.Protocol, string(datasets.LlamaCpp)))
	if err != nil {
		return corpus{}, err
	}
	text, err := loadText(ctx, config.Text, datasets.Evaluation, options)
	if err != nil {
		return corpus{}, err
	}
	context := cmp.Or(config.Context, min(protocol.DefaultContext(), m.TrainedContext))
	return cut(m, text, datasets.Options{Protocol: protocol, Context: context, Chunks: config.Chunks, ParseSpecial: config.ParseSpecial})
}

func loadText(ctx context.Context, sources []string, builtIn func() datasets.Text, options Options) (datasets.Text, error) {
	if len(sources) == 0 {
		return builtIn(), nil
	}
	return datasets.Load(ctx, sources, options.Stdin)
}

func cut(m *model.Model, text datasets.Text, options datasets.Options) (corpus, error) {
	if m.TokenizerError != nil {
		return corpus{}, m.TokenizerError
	}
	if options.Context > m.TrainedContext {
		_, err := m.Config(options.Context)
		return corpus{}, err
	}
	windows, err := datasets.Cut(text, m.Tokenizer, options)
	return corpus{windows, text.Name}, err
}

// describe counts the tokens from first on, up to end, in each window.
func (c corpus) describe(first, end int) Text {
	return Text{
		Name: c.name, Protocol: string(c.Protocol), Context: c.Context, Windows: len(c.Tokens),
		Tokens: len(c.Tokens) * (end - first), Hash: c.Hash(), DroppedBytes: c.DroppedBytes,
	}
}
