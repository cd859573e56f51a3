package weights

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"qeval/internal/jsonfile"
)

// isSafetensors looks for a length and then a JSON object, as the format has no magic.
func isSafetensors(data []byte) bool {
	return len(data) > 8 && data[8] == '{' && little.Uint64(data) < 1<<40
}

func readSafetensors(data []byte) ([]Tensor, error) {
	if !isSafetensors(data) {
		return nil, wrongKind(data, "a safetensors file")
	}
	length, rest := little.Uint64(data), data[8:]
	if length > uint64(len(rest)) {
		return nil, errShortHeader
	} else if length > maxHeaderSize {
		return nil, errLongHeader
	}
	placements, err := parseSafetensorsHeader(rest[:length])
	if err != nil {
		return nil, fmt.Errorf("safetensors header: %w", err)
	}
	return place(rest[length:], placements)
}

// parseSafetensorsHeader goes entry by entry, since a map would hide a repeated name.
func parseSafetensorsHeader(header []byte) ([]placement, error) {
	decoder := json.NewDecoder(bytes.NewReader(header))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var placements []placement
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := key.(string)
		if name == "__metadata__" {
			if err := decoder.Decode(new(json.RawMessage)); err != nil {
				return nil, err
			}
			continue
		}
		var entry safetensorsEntry
		if err := decoder.Decode(&entry); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		p, err := entry.placement(name)
		if err != nil {
			return nil, err
		}
		placements = append(placements, p)
	}
	_, err := decoder.Token()
	return placements, err
}

type safetensorsEntry struct {
	Type    string    `json:"dtype"`
	Shape   []int     `json:"shape"`
	Offsets [2]uint64 `json:"data_offsets"`
}

func (e safetensorsEntry) placement(name string) (placement, error) {
	codec, ok := elementTypes[e.Type]
	if !ok {
		return placement{}, fmt.Errorf("tensor %q has the unsupported type %q", name, e.Type)
	}
	p := placement{Header{name, e.Shape, codec}, e.Offsets[0]}
	size, err := p.size()
	if err == nil && e.Offsets[1]-e.Offsets[0] != uint64(size) {
		err = fmt.Errorf("tensor %q takes %d bytes, but its offsets are %v", name, size, e.Offsets)
	}
	return p, err
}

// ListedShards returns the files that an index such as model.safetensors.index.json names, sorted.
func ListedShards(indexPath string) ([]string, error) {
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := jsonfile.Read(indexPath, &index); err != nil {
		return nil, err
	}
	if len(index.Shards) == 0 {
		return nil, fmt.Errorf("%s: its weight_map is missing or empty", indexPath)
	}
	return slices.Compact(slices.Sorted(maps.Values(index.Shards))), nil
}

func (s *Set) addIndexed(indexPath string) error {
	shards, err := ListedShards(indexPath)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		// The test is on the name alone: a hub cache's files are links that do leave the folder.
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("%s: the shard %q is outside the folder", indexPath, shard)
		}
		path := filepath.Join(filepath.Dir(indexPath), shard)
		data, err := s.mapFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("a shard is missing: %s", path)
		} else if err != nil {
			return err
		}
		tensors, err := readSafetensors(data)
		if err != nil {
			return inFile(path, err)
		}
		s.Tensors = append(s.Tensors, tensors...)
	}
	return nil
}
