package eval

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"qeval/internal/recipes"
	"qeval/runners"
)

// A keeper saves the files that a sweep scores. With no dir it saves none.
type keeper struct {
	dir   string
	model *runners.Model
	files []keptFile
}

type keptFile struct {
	row, path string
	runners.Quantized
}

var unsafeInFileName = regexp.MustCompile(`[^\w.-]+`)

// add refuses, before any long work, a file that could not be written.
func (k *keeper) add(row string, plan recipes.Plan, inputs ...string) error {
	if k.dir == "" {
		return nil
	}
	name := filepath.Base(k.model.Name)
	path := filepath.Join(k.dir, unsafeInFileName.ReplaceAllString(name+"-"+row, "-")+".gguf")
	for _, other := range k.files {
		if other.path == path {
			return fmt.Errorf("%s and %s would both be kept as %s", other.row, row, path)
		}
	}
	metadata, err := k.model.GGUFMetadata()
	if err == nil {
		_, _, err = plan.GGUF(metadata)
	}
	if err == nil {
		err = os.MkdirAll(k.dir, 0o777)
	}
	if err == nil {
		err = runners.CheckOutput(path, k.model.Set, inputs...)
	}
	if err != nil {
		return fmt.Errorf("keeping %s: %w", row, err)
	}
	k.files = append(k.files, keptFile{row, path, runners.Quantized{Set: k.model.Set, Metadata: metadata, Plan: plan}})
	return nil
}

// write encodes to nearest again, which gives the same bytes and costs little beside scoring.
func (k *keeper) write(ctx context.Context, s *sweep, options Options) (err error) {
	for _, file := range k.files {
		if s.results.Row(file.row).Error != "" {
			continue
		}
		file.Importance = s.Importance
		if row := s.feedback[file.row]; row != nil {
			if file.Rounded, err = row.round(ctx); err != nil {
				return err
			}
		}
		if err := file.Write(ctx, file.path, options.Threads, options.task("writing "+filepath.Base(file.path))); err != nil {
			return err
		}
	}
	return nil
}
