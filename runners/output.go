package runners

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qeval/internal/weights"
)

// CheckOutput finds what would stop a write, before any long work. It also refuses an output
// that is, under any name, one of a model's files or of others.
func CheckOutput(output string, set *weights.Set, others ...string) error {
	if _, err := os.Stat(filepath.Dir(output)); err != nil {
		return fmt.Errorf("the output's folder: %w", err)
	}
	target, err := os.Stat(output)
	if err != nil {
		return nil // It is new, or writing it will say what is wrong.
	}
	if target.IsDir() {
		return fmt.Errorf("the output %s is a folder; name a file", output)
	}
	inputs := slices.Concat(set.Paths, others)
	if len(set.Paths) > 0 && strings.HasSuffix(set.Paths[0], ".safetensors") {
		// The settings, tokenizer and chat template lie beside the weights.
		folder := filepath.Dir(set.Paths[0])
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if slices.Contains([]string{".json", ".jinja", ".model", ".txt", ".md"}, filepath.Ext(entry.Name())) {
				inputs = append(inputs, filepath.Join(folder, entry.Name()))
			}
		}
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(target, info) {
			return fmt.Errorf("the output %s would overwrite the input %s", output, input)
		}
	}
	return nil
}
