package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"qeval/internal/hub"
	"qeval/internal/weights"
)

// Open opens a GGUF, a Hugging Face folder, or either of them on the hub ("hf:OWNER/NAME").
func Open(ctx context.Context, spec string, progress hub.Progress) (*Model, error) {
	path, err := locate(ctx, spec, progress)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(path, ".safetensors") || strings.HasSuffix(path, ".json") {
		if folder := filepath.Dir(path); exists(path) && (exists(folder, configFile) || exists(folder, adapterFile)) {
			path = folder
		}
	}
	if exists(path, adapterFile) && !exists(path, configFile) {
		return nil, fmt.Errorf("%s: %w", path, errAdapter)
	}
	set, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	open := FromSet
	if len(set.Metadata) == 0 && exists(path, configFile) {
		open = func(set *weights.Set, name string) (*Model, error) { return fromFolder(set, name, path) }
	}
	m, err := open(set, displayName(spec, path))
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return m, nil
}

// OpenWeights opens any tensors as they are stored, whatever their architecture.
func OpenWeights(ctx context.Context, spec string, progress hub.Progress) (*weights.Set, error) {
	path, err := locate(ctx, spec, progress)
	if err != nil {
		return nil, err
	}
	set, err := weights.Open(path)
	if err == nil && errors.Is(checkKind(set), weights.ErrImportance) {
		return nil, errors.Join(fmt.Errorf("%s: %w", spec, weights.ErrImportance), set.Close())
	}
	return set, err
}

func locate(ctx context.Context, spec string, progress hub.Progress) (string, error) {
	if hub.IsSpec(spec) {
		return hub.Fetch(ctx, spec, progress)
	}
	if !exists(spec) {
		return "", fmt.Errorf("%s: no such file or folder (a model on the hub is written hf:OWNER/NAME)", spec)
	}
	return spec, nil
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
	return filepath.Base(path)
}
