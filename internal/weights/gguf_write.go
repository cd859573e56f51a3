package weights

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"

	"qeval/codecs"
)

// A Header describes a tensor to be written.
type Header struct {
	Name string
	// Dims are outermost first.
	Dims  []int
	Codec codecs.Codec
}

// WriteGGUF writes a GGUF, with its keys sorted. It calls fill for each header in turn,
// which must write exactly that tensor's bytes.
func WriteGGUF(w io.Writer, metadata Metadata, headers []Header, fill func(index int, w io.Writer) error) error {
	layout, err := layOutGGUF(metadata, headers)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 1<<20)
	out := &countingWriter{w: buffered}
	padding := make([]byte, layout.alignment)
	writePadded := func(b []byte) error {
		_, err := out.Write(b)
		if err == nil {
			_, err = out.Write(padding[:layout.align(out.count)-out.count])
		}
		return err
	}
	if err := writePadded(layout.header); err != nil {
		return err
	}
	for i, size := range layout.sizes {
		start := out.count
		if err := fill(i, out); err != nil {
			return err
		}
		if got := out.count - start; got != size {
			return fmt.Errorf("tensor %q takes %d bytes, but %d were written", headers[i].Name, size, got)
		}
		if err := writePadded(nil); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// GGUFSize is the number of bytes that WriteGGUF writes.
func GGUFSize(metadata Metadata, headers []Header) (int, error) {
	layout, err := layOutGGUF(metadata, headers)
	if err != nil {
		return 0, err
	}
	return layout.align(len(layout.header)) + layout.dataSize, nil
}

type ggufLayout struct {
	header              []byte
	sizes               []int
	alignment, dataSize int
}

func (l *ggufLayout) align(n int) int { return (n + l.alignment - 1) &^ (l.alignment - 1) }

func layOutGGUF(metadata Metadata, headers []Header) (*ggufLayout, error) {
	l := &ggufLayout{alignment: defaultAlignment}
	if value, ok := metadata[alignmentKey]; ok {
		alignment, _ := value.(uint32)
		if alignment == 0 || alignment&(alignment-1) != 0 || alignment > 1<<24 {
			return nil, fmt.Errorf("%s is %v, but must be a power of two up to 2^24, as a uint32", alignmentKey, value)
		}
		l.alignment = int(alignment)
	}
	b := little.AppendUint32([]byte(ggufMagic), 3)
	b = little.AppendUint64(b, uint64(len(headers)))
	b = little.AppendUint64(b, uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		var err error
		if b, err = appendKind(appendString(b, key), reflect.TypeOf(metadata[key])); err == nil {
			b, err = appendValue(b, metadata[key])
		}
		if err != nil {
			return nil, fmt.Errorf("key %s: %w", key, err)
		}
	}
	l.header = b
	for _, header := range headers {
		if err := l.add(header); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *ggufLayout) add(h Header) error {
	size, err := h.size()
	if err != nil {
		return err
	}
	id, ok := ggufType(h.Codec)
	if !ok {
		return fmt.Errorf("tensor %q: GGUF has no type for %s", h.Name, h.Codec.Info().Name)
	}
	if len(h.Dims) < 1 || len(h.Dims) > 4 {
		return fmt.Errorf("tensor %q has %d dimensions, but GGUF allows 1 to 4", h.Name, len(h.Dims))
	}
	b := little.AppendUint32(appendString(l.header, h.Name), uint32(len(h.Dims)))
	for _, dim := range slices.Backward(h.Dims) {
		b = little.AppendUint64(b, uint64(dim))
	}
	l.header = little.AppendUint64(little.AppendUint32(b, id), uint64(l.dataSize))
	l.sizes = append(l.sizes, size)
	l.dataSize += l.align(size)
	return nil
}

func ggufType(codec codecs.Codec) (uint32, bool) {
	for id, name := range ggufElements {
		if codec == elementTypes[name] {
			return uint32(id), true
		}
	}
	return codecs.GGMLType(codec)
}

type countingWriter struct {
	w     io.Writer
	count int
}

func (c *countingWriter) Write(b []byte) (int, error) {
	n, err := c.w.Write(b)
	c.count += n
	return n, err
}
