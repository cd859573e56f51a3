package eval

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"qeval/datasets"
	"qeval/internal/atomicfile"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/runners"
)

// calibrationTokens is how much text a run calibrates on unless told. More changes little.
const calibrationTokens = 16384

// Calibrate writes llama.cpp's importance matrix for config's Model, from its Calibration text:
// all of it, unless CalibrationChunks is set. It returns what was read.
func Calibrate(ctx context.Context, config Config, output string, options Options) (Text, error) {
	resources, err := options.resources("calibrating")
	if err != nil {
		return Text{}, err
	}
	m, err := admitModel(ctx, config.Model, options)
	if err != nil {
		return Text{}, err
	}
	defer m.Close()
	if err := runners.CheckOutput(output, m.Set, config.Calibration...); err != nil {
		return Text{}, err
	}
	text, err := calibrationCorpus(ctx, m.Model, config, cmp.Or(config.Context, usualCalibrationContext(m.Model)), 0, options)
	if err != nil {
		return Text{}, err
	}
	source := importanceSource{text: text}
	matrix, err := source.collect(ctx, m, resources)
	if err != nil {
		return Text{}, err
	}
	return source.describe(), atomicfile.Write(output, matrix.Write)
}

func usualCalibrationContext(m *model.Model) int {
	return min(datasets.LlamaCpp.DefaultContext(), m.TrainedContext)
}

// calibrationCorpus cuts CalibrationChunks windows, or else as many as hold at most limit tokens; 0 means all.
func calibrationCorpus(ctx context.Context, m *model.Model, config Config, context, limit int, options Options) (corpus, error) {
	text, err := loadText(ctx, config.Calibration, datasets.Calibration, options)
	if err != nil {
		return corpus{}, err
	}
	cutting := datasets.Options{Context: context, Chunks: config.CalibrationChunks, ParseSpecial: config.ParseSpecial}
	if cutting.Chunks == 0 && limit > 0 && context > 0 {
		enough := cutting
		enough.Chunks = limit / context
		if windows, err := cut(m, text, enough); err == nil {
			return windows, nil
		}
	}
	return cut(m, text, cutting)
}

// An importanceSource is a file that has been read, or a text to calibrate on. The zero value is neither.
type importanceSource struct {
	matrix *importance.Matrix
	file   Text
	text   corpus
}

// openImportance reads config's Imatrix or cuts its Calibration, and does no long work.
func openImportance(ctx context.Context, m *model.Model, config Config, options Options) (source importanceSource, err error) {
	switch {
	case config.Imatrix == "":
		usual := usualCalibrationContext(m)
		source.text, err = calibrationCorpus(ctx, m, config, min(usual, cmp.Or(config.Context, usual)), calibrationTokens, options)
	case len(config.Calibration) > 0 || config.CalibrationChunks != 0:
		err = errors.New("give an importance matrix or a calibration text, not both")
	default:
		if source.matrix, err = importance.Read(config.Imatrix); err == nil {
			source.file.Name = filepath.Base(config.Imatrix)
			source.file.Hash, err = fileHash(config.Imatrix)
		}
	}
	return source, err
}

func (s importanceSource) describe() Text {
	if s.text.Tokens == nil {
		return s.file
	}
	return s.text.describe(0, s.text.Context)
}

func (s importanceSource) collect(ctx context.Context, m *runners.Model, resources runners.Resources) (*importance.Matrix, error) {
	if s.text.Tokens == nil {
		return s.matrix, nil
	}
	matrix, err := runners.Calibrate(ctx, m, s.text.Windows, resources)
	if err == nil {
		matrix.Datasets = []string{s.text.name}
	}
	return matrix, err
}
