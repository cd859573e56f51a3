package weights

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const indexSuffix = ".safetensors.index.json"

// Open maps a GGUF (any shard's name opens a whole split), a safetensors file or index,
// a .npy or .npz file, or a folder of those. A file's kind is told from its contents.
func Open(path string) (*Set, error) {
	return load(path, func(s *Set) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.IsDir() {
			err = s.addFolder(path)
		} else {
			err = s.addFile(path, false)
		}
		if err == nil && len(s.Tensors) == 0 {
			err = fmt.Errorf("%s holds no tensors", path)
		}
		return err
	})
}

// addFile adds a file's tensors. An archive that is one of several prefixes its arrays with its name.
func (s *Set) addFile(path string, oneOfSeveral bool) error {
	if strings.HasSuffix(path, indexSuffix) {
		return s.addIndexed(path)
	}
	data, err := s.mapFile(path)
	if err != nil {
		return err
	}
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	var tensors []Tensor
	switch {
	case bytes.HasPrefix(data, []byte(ggufMagic)):
		return s.addGGUF(path, data)
	case bytes.HasPrefix(data, []byte(npyMagic)):
		tensors, err = readNpy(stem, data)
	case bytes.HasPrefix(data, []byte(zipMagic)) && oneOfSeveral:
		tensors, err = readNpz(stem+".", data)
	case bytes.HasPrefix(data, []byte(zipMagic)):
		tensors, err = readNpz("", data)
	case isSafetensors(data):
		tensors, err = readSafetensors(data)
	default:
		err = wrongKind(data, "a GGUF, safetensors or NumPy file")
	}
	s.Tensors = append(s.Tensors, tensors...)
	return inFile(path, err)
}

func (s *Set) addFolder(folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	var names []string
	for _, entry := range entries {
		// Hidden files include the "._" twins that macOS leaves on other file systems.
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	chosen, err := chooseFiles(names)
	if err != nil {
		return inFile(folder, err)
	}
	for _, name := range chosen {
		if err := s.addFile(filepath.Join(folder, name), len(chosen) > 1); err != nil {
			return err
		}
	}
	return nil
}

// chooseFiles picks a folder's weights. A model's folder often holds them twice, in two forms.
func chooseFiles(names []string) ([]string, error) {
	ending := func(suffixes ...string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return !slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(strings.ToLower(name), s) })
		})
	}
	for _, standard := range []string{"model.safetensors", "model" + indexSuffix} {
		if slices.Contains(names, standard) {
			return []string{standard}, nil
		}
	}
	if indexes := ending(indexSuffix); len(indexes) == 1 {
		return indexes, nil
	}
	if arrays := ending(".safetensors", ".npy", ".npz"); len(arrays) > 0 {
		return arrays, nil
	}
	if ggufs := ending(".gguf"); len(ggufs) > 0 {
		split := shardPaths(ggufs[0])
		if slices.ContainsFunc(ggufs, func(name string) bool { return !slices.Contains(split, name) }) {
			return nil, fmt.Errorf("the folder holds several GGUF files; name one of %s", strings.Join(ggufs, ", "))
		}
		return ggufs[:1], nil
	}
	if pickles := ending(".bin", ".pt", ".pth", ".ckpt"); len(pickles) > 0 {
		return pickles[:1], nil // reading it says what it is
	}
	return nil, errors.New("the folder holds no GGUF, safetensors or NumPy file")
}
