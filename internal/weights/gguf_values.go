package weights

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"

	parser "github.com/gpustack/gguf-parser-go"
)

// valueTypes are the Go types of GGUF's value types. An array's own type depends on its elements.
var valueTypes = []reflect.Type{
	parser.GGUFMetadataValueTypeUint8:   reflect.TypeFor[uint8](),
	parser.GGUFMetadataValueTypeInt8:    reflect.TypeFor[int8](),
	parser.GGUFMetadataValueTypeUint16:  reflect.TypeFor[uint16](),
	parser.GGUFMetadataValueTypeInt16:   reflect.TypeFor[int16](),
	parser.GGUFMetadataValueTypeUint32:  reflect.TypeFor[uint32](),
	parser.GGUFMetadataValueTypeInt32:   reflect.TypeFor[int32](),
	parser.GGUFMetadataValueTypeFloat32: reflect.TypeFor[float32](),
	parser.GGUFMetadataValueTypeBool:    reflect.TypeFor[bool](),
	parser.GGUFMetadataValueTypeString:  reflect.TypeFor[string](),
	parser.GGUFMetadataValueTypeArray:   reflect.TypeFor[any](),
	parser.GGUFMetadataValueTypeUint64:  reflect.TypeFor[uint64](),
	parser.GGUFMetadataValueTypeInt64:   reflect.TypeFor[int64](),
	parser.GGUFMetadataValueTypeFloat64: reflect.TypeFor[float64](),
}

const (
	stringType = uint32(parser.GGUFMetadataValueTypeString)
	arrayType  = uint32(parser.GGUFMetadataValueTypeArray)
)

// maxNesting is the parser's own limit on arrays within arrays.
const maxNesting = 32

// readMetadata returns a GGUF's values, and where they end. The parser's own will not do, as it trims
// the spaces from strings. It would also follow a damaged count through all of a large file.
func readMetadata(data []byte) (metadata Metadata, end int, err error) {
	limit, key := min(len(data), maxHeaderSize), ""
	defer func() {
		if recover() == nil {
			return
		}
		if err = fmt.Errorf("the GGUF header is cut short or damaged, at or after the key %.80q", key); limit < len(data) {
			err = fmt.Errorf("%w, or %w", err, errLongHeader)
		}
	}()
	r := valueReader(data[keyCountAt:limit:limit])
	metadata = Metadata{}
	for range r.count(lengthSize) {
		key = r.text()
		metadata[key] = r.value(r.kind(), 0)
	}
	return metadata, limit - len(r), nil
}

// A valueReader takes the parts of a header from its front. It panics at damage, before any allocation.
type valueReader []byte

// lengthSize is the least that a string, an array or a key takes.
const lengthSize = 8

func (r *valueReader) take(size int) []byte {
	taken := (*r)[:size]
	*r = (*r)[size:]
	return taken
}

func (r *valueReader) kind() uint32 { return little.Uint32(r.take(4)) }

// count reads how many things follow, each of at least size bytes.
func (r *valueReader) count(size int) int {
	count := little.Uint64(r.take(lengthSize))
	if count > uint64(len(*r)/size) {
		panic("impossible count")
	}
	return int(count)
}

func (r *valueReader) text() string { return string(r.take(r.count(1))) }

func (r *valueReader) value(kind uint32, depth int) any {
	switch kind {
	case stringType:
		return r.text()
	case arrayType:
		return r.array(depth)
	}
	return reflect.ValueOf(r.numbers(kind, 1)).Index(0).Interface()
}

func (r *valueReader) array(depth int) any {
	switch kind := r.kind(); {
	case depth == maxNesting:
		panic("nested too deeply")
	case kind == stringType:
		return readEach(r, r.text)
	case kind == arrayType:
		return readEach(r, func() any { return r.array(depth + 1) })
	default:
		return r.numbers(kind, r.count(int(valueTypes[kind].Size())))
	}
}

func readEach[T any](r *valueReader, read func() T) []T {
	list := []T{}
	for range r.count(lengthSize) {
		list = append(list, read())
	}
	return list
}

func (r *valueReader) numbers(kind uint32, count int) any {
	list := reflect.MakeSlice(reflect.SliceOf(valueTypes[kind]), count, count).Interface()
	_, _ = binary.Decode(r.take(binary.Size(list)), little, list) // the size is exact
	return list
}

func (r *valueReader) tensorInfo() parser.GGUFTensorInfo {
	name, rank := r.text(), little.Uint32(r.take(4))
	dims := r.numbers(uint32(parser.GGUFMetadataValueTypeUint64), int(rank)).([]uint64)
	return parser.GGUFTensorInfo{Name: name, Dimensions: dims, Type: parser.GGMLType(r.kind()), Offset: little.Uint64(r.take(8))}
}

func appendString(b []byte, s string) []byte {
	return append(little.AppendUint64(b, uint64(len(s))), s...)
}

// appendKind appends the number of a Go type.
func appendKind(b []byte, t reflect.Type) ([]byte, error) {
	kind := slices.Index(valueTypes, t)
	if t != nil && t.Kind() == reflect.Slice {
		kind = int(arrayType)
	}
	if kind < 0 {
		return nil, fmt.Errorf("GGUF has no type for %v", t)
	}
	return little.AppendUint32(b, uint32(kind)), nil
}

// appendValue appends a value that appendKind has accepted.
func appendValue(b []byte, value any) (_ []byte, err error) {
	if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
		if b, err = appendKind(b, list.Type().Elem()); err != nil {
			return nil, err
		}
		b = little.AppendUint64(b, uint64(list.Len()))
	}
	switch value := value.(type) {
	case string:
		b = appendString(b, value)
	case []string:
		for _, s := range value {
			b = appendString(b, s)
		}
	case []any:
		for _, inner := range value {
			if reflect.ValueOf(inner).Kind() != reflect.Slice {
				return nil, fmt.Errorf("an array of arrays cannot hold a %T", inner)
			}
			if b, err = appendValue(b, inner); err != nil {
				return nil, err
			}
		}
	default:
		return binary.Append(b, little, value)
	}
	return b, nil
}
