package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"qeval/internal/hub"
	"qeval/internal/misfit"
	"qeval/internal/weights"
)

var shardSuffix = regexp.MustCompile(`-\d+-of-\d+(\.gguf|\.safetensors)$`)

// Open opens a GGUF, a Hugging Face folder, or either of them on the hub ("hf:OWNER/NAME").
// A folder's config.json, or one of its shards, stands for the folder.
func Open(ctx context.Context, spec string, progress hub.Progress) (*Model, error) {
	path, err := locate(ctx, spec, progress, checkConfig)
	if err != nil {
		return nil, err
	}
	folder := path
	if extension := filepath.Ext(path); extension == ".safetensors" || extension == ".json" {
		folder = filepath.Dir(path)
		if exists(folder, configFile) && (filepath.Base(path) == configFile || shardSuffix.MatchString(path)) {
			path = folder
		}
	}
	if exists(folder, adapterFile) && !exists(folder, configFile) {
		return nil, fmt.Errorf("%s: %w", spec, errAdapter)
	}
	set, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	var m *Model
	if name := displayName(spec, path); len(set.Metadata) == 0 && exists(folder, configFile) {
		m, err = fromFolder(set, name, folder)
	} else {
		m, err = FromSet(set, name)
	}
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return m, nil
}

// OpenWeights opens any tensors as they are stored, whatever their architecture.
func OpenWeights(ctx context.Context, spec string, progress hub.Progress) (*weights.Set, error) {
	path, err := locate(ctx, spec, progress, nil)
	if err != nil {
		return nil, err
	}
	set, err := weights.Open(path)
	if err == nil && errors.Is(checkKind(set), misfit.ErrImportance) {
		return nil, errors.Join(fmt.Errorf("%s: %w", spec, misfit.ErrImportance), set.Close())
	}
	return set, err
}

// A MissingError says that a model's files could not be had, so that no other way to open them need be tried.
type MissingError struct{ error }

func (e MissingError) Unwrap() error { return e.error }

func locate(ctx context.Context, spec string, progress hub.Progress, accept func(configPath string) error) (string, error) {
	if !hub.IsSpec(spec) {
		if !exists(spec) {
			return "", MissingError{fmt.Errorf("%s: no such file or folder (a model on the hub is written hf:OWNER/NAME)", spec)}
		}
		return spec, nil
	}
	var refusal error
	path, err := hub.Fetch(ctx, spec, progress, func(configPath string) error {
		if accept != nil {
			refusal = accept(configPath)
		}
		return refusal
	})
	if err != nil && refusal == nil {
		err = MissingError{err}
	}
	return path, err
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil || errors.Is(err, os.ErrPermission)
}

// displayName is a model's name on the hub, or else its file's or folder's.
func displayName(spec, path string) string {
	if name, ok := strings.CutPrefix(spec, "hf:"); ok {
		return name
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	// A hub cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
	if repository, ok := strings.CutPrefix(filepath.Base(filepath.Dir(filepath.Dir(path))), "models--"); ok {
		return strings.Replace(repository, "--", "/", 1)
	}
	return shardSuffix.ReplaceAllString(filepath.Base(path), "$1")
}
