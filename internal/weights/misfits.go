package weights

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
)

var (
	errShortHeader = errors.New("the file is cut short within its header")
	errLongHeader  = fmt.Errorf("the header is over the limit of %d MiB", maxHeaderSize>>20)
	errPickle      = errors.New("this is a PyTorch or Python pickle, which can run code and is not read; convert it to safetensors")

	// ErrImportance is for an importance matrix that was given in place of weights.
	ErrImportance = errors.New("this is an importance matrix, not a model; give it with --imatrix")

	// A .dat importance matrix starts with two small integers and a tensor's name.
	importanceStart = regexp.MustCompile(`(?s)^.{1,2}\x00\x00.\x00\x00\x00[\w.]+\.weight`)
	htmlStart       = regexp.MustCompile(`(?i)^\x{feff}?\s*<(!doctype|html|head|body|\?xml|!--)`)
	oldGGMLStart    = regexp.MustCompile(`^(lmgg|fmgg|tjgg)`)
)

// Misfit says what a file is, if it is one that people mistake for a model's file, or returns nil.
func Misfit(data []byte) error {
	start := data[:min(len(data), 512)]
	switch {
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return errors.New("this is a Git LFS pointer, not the file itself; run `git lfs pull`")
	case htmlStart.Match(start):
		return errors.New("this is an HTML page, probably saved by a failed download; fetch the file again")
	case importanceStart.Match(start):
		return ErrImportance
	case len(start) > 2 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5:
		return errPickle
	case oldGGMLStart.Match(start):
		return errors.New("this is a GGML file from before GGUF; convert it to GGUF")
	}
	return nil
}

// explain replaces err with what the file really is, if that is known.
func explain(data []byte, err error) error { return cmp.Or(Misfit(data), err) }

func misfit(data []byte, want string) error { return explain(data, errors.New("this is not "+want)) }

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
