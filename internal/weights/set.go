// Package weights maps files of tensors (GGUF, safetensors, NumPy) and writes GGUF.
package weights

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/edsrzf/mmap-go"
)

// A Set is the tensors of a file or folder. They are valid until Close.
type Set struct {
	// Metadata is a GGUF's, less the keys that describe a split. Other files have none.
	Metadata Metadata
	// Tensors are in the order stored. Those with no elements are left out.
	Tensors []Tensor
	// Paths are the files that the tensors lie in, sorted.
	Paths []string

	mappings []mmap.MMap
}

// Tensor finds a tensor by name.
func (s *Set) Tensor(name string) (Tensor, bool) {
	i := slices.IndexFunc(s.Tensors, func(t Tensor) bool { return t.Name == name })
	if i < 0 {
		return Tensor{}, false
	}
	return s.Tensors[i], true
}

// Release gives back the memory of the pages read so far. The tensors stay valid,
// even for a reader that is running.
func (s *Set) Release() {
	for _, mapping := range s.mappings {
		dropPages(mapping)
	}
}

// Close unmaps the files.
func (s *Set) Close() error {
	var err error
	for _, mapping := range s.mappings {
		err = errors.Join(err, mapping.Unmap())
	}
	s.mappings = nil
	return err
}

// mapFile returns the bytes of a file, which stay mapped until Close.
func (s *Set) mapFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file, so it cannot be mapped", path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	mapping, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	s.mappings = append(s.mappings, mapping)
	s.Paths = append(s.Paths, path)
	return mapping, nil
}

// load makes a Set of what read adds to it.
func load(name string, read func(*Set) error) (*Set, error) {
	set := &Set{Metadata: Metadata{}}
	err := read(set)
	seen := make(map[string]bool, len(set.Tensors))
	for _, tensor := range set.Tensors {
		if err == nil && seen[tensor.Name] {
			err = fmt.Errorf("%s has two tensors named %q", name, tensor.Name)
		}
		seen[tensor.Name] = true
	}
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	slices.Sort(set.Paths)
	return set, nil
}
