package weights

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"

	"qeval/codecs"
)

// A GGUF starts with its magic, its version, and its counts of tensors and of keys.
const (
	ggufMagic                                      = "GGUF"
	versionAt, tensorCountAt, keyCountAt, valuesAt = 4, 8, 16, 24
)

const (
	alignmentKey     = "general.alignment"
	defaultAlignment = 32
)

// ggufElements are the GGUF types that are in elementTypes alone.
var ggufElements = map[parser.GGMLType]string{
	parser.GGMLTypeI8: "I8", parser.GGMLTypeI16: "I16", parser.GGMLTypeI32: "I32",
	parser.GGMLTypeI64: "I64", parser.GGMLTypeF64: "F64",
}

// A shard is one file of a GGUF, whose metadata has been read.
type shard struct {
	path        string
	data        []byte
	metadata    Metadata
	metadataEnd int
}

func newShard(path string, data []byte) (shard, error) {
	s, err := shard{path: path, data: data}, checkGGUFStart(data)
	if err == nil {
		s.metadata, s.metadataEnd, err = readMetadata(data)
	}
	return s, inFile(path, err)
}

// OpenTrustedGGUF reads a GGUF that is in memory, and that this program holds or wrote: its list of
// tensors goes unchecked, since the parser takes only paths. Its tensors refer to data.
func OpenTrustedGGUF(name string, data []byte) (*Set, error) {
	return load(name, func(s *Set) error {
		whole, err := newShard(name, data)
		if err != nil {
			return err
		}
		return s.addShards(whole.soundHeader(), []shard{whole})
	})
}

// addGGUF adds a mapped file, or the whole split that it is a shard of.
func (s *Set) addGGUF(path string, data []byte) error {
	paths := shardPaths(path)
	var shards []shard
	for i, shardPath := range paths {
		contents, err := data, error(nil)
		if shardPath != path {
			contents, err = s.mapFile(shardPath)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("shard %d of %d is missing: %s", i+1, len(paths), shardPath)
		} else if err != nil {
			return err
		}
		next, err := newShard(shardPath, contents)
		if err != nil {
			return err
		}
		shards = append(shards, next)
	}
	header, err := shards[0].parse()
	if err != nil {
		return inFile(path, err)
	}
	return s.addShards(header, shards)
}

func shardPaths(path string) []string {
	if paths := parser.CompleteShardGGUFFilename(path); slices.Contains(paths, path) {
		return paths
	}
	return []string{path}
}

func checkGGUFStart(data []byte) error {
	switch {
	case !bytes.HasPrefix(data, []byte(ggufMagic)):
		return wrongKind(data, "a GGUF file")
	case len(data) < valuesAt:
		return errShortHeader
	}
	switch version := little.Uint32(data[versionAt:]); version {
	case 2, 3:
		return nil
	case 2 << 24, 3 << 24:
		return errors.New("big-endian GGUF is not supported")
	default:
		return fmt.Errorf("GGUF version %d is not supported, only 2 and 3", version)
	}
}

// parse returns the parser's view of the split that s starts.
func (s shard) parse() (*parser.GGUFFile, error) {
	// The parser cleans its path, which would change where a ".." after a link leads.
	folder, name := filepath.Split(s.path)
	folder, err := filepath.EvalSymlinks(folder + ".")
	if err != nil {
		return nil, err
	}
	header, err := parser.ParseGGUFFile(filepath.Join(folder, name), parser.SkipLargeMetadata(), parser.UseMMap())
	switch {
	case err == nil:
		return header, nil
	case strings.HasPrefix(err.Error(), "tensor data needs"):
		// It has passed the header of a single file, and doubts only the data's length. We check that
		// ourselves, as it takes I2_S for a retired type of 2.25 times the size.
		return s.soundHeader(), nil
	case strings.HasSuffix(err.Error(), "currently unsupported"):
		return nil, fmt.Errorf("a tensor's type is unknown, and may be a fork's own: %w", err)
	}
	return nil, fmt.Errorf("the GGUF header is cut short or damaged: %w", err)
}

// soundHeader gives the parser's view of a file that it cannot hand over, and that has no damage in its header.
func (s shard) soundHeader() *parser.GGUFFile {
	r := valueReader(s.data[s.metadataEnd:])
	alignment, stated := s.metadata[alignmentKey].(uint32)
	if !stated {
		alignment = defaultAlignment
	}
	infos := make(parser.GGUFTensorInfos, s.tensorCount())
	for i := range infos {
		infos[i] = r.tensorInfo()
	}
	end, step := int64(len(s.data)-len(r)), int64(alignment)
	padding := (step - end%step) % step
	return &parser.GGUFFile{TensorInfos: infos, SplitPaddings: []int64{padding}, SplitTensorDataStartOffsets: []int64{end + padding}}
}

func (s shard) tensorCount() uint64 { return little.Uint64(s.data[tensorCountAt:]) }

// addShards checks the parser's view of a split against its files, and adds their contents.
func (s *Set) addShards(header *parser.GGUFFile, shards []shard) error {
	if len(header.SplitTensorDataStartOffsets) != len(shards) {
		return fmt.Errorf("%s is named like a shard, but does not end in .gguf", shards[0].path)
	}
	infos := header.TensorInfos
	for i, file := range shards {
		start, size, count := header.SplitTensorDataStartOffsets[i], int64(len(file.data)), file.tensorCount()
		if end := start - header.SplitPaddings[i]; end > size {
			return inFile(file.path, errShortHeader)
		} else if end > maxHeaderSize {
			return inFile(file.path, errLongHeader)
		}
		if err := s.addGGUFTensors(infos[:count], file.data[min(start, size):]); err != nil {
			return inFile(file.path, err)
		}
		infos = infos[count:]
	}
	s.Metadata = shards[0].metadata
	return inFile(shards[0].path, s.takeSplitKeys(len(shards), len(header.TensorInfos)))
}

// takeSplitKeys checks that the split is whole, and removes the keys that describe it.
func (s *Set) takeSplitKeys(shards, tensors int) error {
	if count, err := s.Metadata.Int("split.count"); err == nil && count > shards {
		return fmt.Errorf("this is one of %d shards, which must keep names like model-00001-of-%05d.gguf", count, count)
	}
	if count, err := s.Metadata.Int("split.tensors.count"); err == nil && shards > 1 && count != tensors {
		return fmt.Errorf("the shards hold %d tensors, but should hold %d", tensors, count)
	}
	for _, key := range []string{"split.no", "split.count", "split.tensors.count"} {
		delete(s.Metadata, key)
	}
	return nil
}

func (s *Set) addGGUFTensors(infos parser.GGUFTensorInfos, data []byte) error {
	placements := make([]placement, len(infos))
	for i, info := range infos {
		codec, ok := codecs.FromGGML(uint32(info.Type))
		if !ok {
			if codec, ok = elementTypes[ggufElements[info.Type]]; !ok {
				return fmt.Errorf("tensor %q has the unsupported type %v", info.Name, info.Type)
			}
		}
		var dims []int
		for _, dim := range slices.Backward(info.Dimensions) {
			dims = append(dims, int(dim))
		}
		placements[i] = placement{Header{info.Name, dims, codec}, info.Offset}
	}
	tensors, err := place(data, placements)
	s.Tensors = append(s.Tensors, tensors...)
	return err
}
