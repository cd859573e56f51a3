// Package misfit names the files that people give in place of the one that is needed.
package misfit

import (
	"bytes"
	"errors"
	"regexp"
)

// The kinds of file that a reader may also meet in another way, or must tell from the rest.
var (
	ErrLFSPointer = errors.New("this is a Git LFS pointer, not the file itself; run `git lfs pull`")
	ErrPickle     = errors.New("this is a PyTorch or Python pickle, which can run code and is not read; convert it to safetensors")
	ErrImportance = errors.New("this is an importance matrix, not a model; give it with --imatrix")
)

var (
	// A .dat importance matrix starts with two small integers and a tensor's name.
	importanceStart = regexp.MustCompile(`(?s)^.{1,2}\x00\x00.\x00\x00\x00[\w.]+\.weight`)
	htmlStart       = regexp.MustCompile(`(?i)^\x{feff}?\s*<(!doctype|html|head|body|\?xml|!--)`)
	oldGGMLStart    = regexp.MustCompile(`^(lmgg|fmgg|tjgg)`)
)

// Of says what a file is, from its first bytes, or returns nil if it is no known misfit.
func Of[Contents string | []byte](contents Contents) error {
	start := []byte(contents[:min(len(contents), 512)])
	switch {
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return ErrLFSPointer
	case htmlStart.Match(start):
		return errors.New("this is an HTML page, probably saved by a failed download; fetch the file again")
	case importanceStart.Match(start):
		return ErrImportance
	case len(start) > 2 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5:
		return ErrPickle
	case oldGGMLStart.Match(start):
		return errors.New("this is a GGML file from before GGUF; convert it to GGUF")
	}
	return nil
}
