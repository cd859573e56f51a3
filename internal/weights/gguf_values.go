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

const arrayType = uint32(parser.GGUFMetadataValueTypeArray)

// A valueReader reads a header whose types and lengths the parser has already checked.
// The parser's own values will not do, as it trims the spaces from strings.
type valueReader []byte

func (r *valueReader) take(size int) []byte {
	taken := (*r)[:size]
	*r = (*r)[size:]
	return taken
}

func (r *valueReader) kind() uint32 { return little.Uint32(r.take(4)) }

func (r *valueReader) length() int { return int(little.Uint64(r.take(8))) }

func (r *valueReader) text() string { return string(r.take(r.length())) }

func (r *valueReader) metadata() Metadata {
	metadata := Metadata{}
	for range r.length() {
		key := r.text()
		metadata[key] = r.value(r.kind())
	}
	return metadata
}

func (r *valueReader) tensorInfo() parser.GGUFTensorInfo {
	name, rank := r.text(), little.Uint32(r.take(4))
	dims := r.list(uint32(parser.GGUFMetadataValueTypeUint64), int(rank)).([]uint64)
	return parser.GGUFTensorInfo{Name: name, Dimensions: dims, Type: parser.GGMLType(r.kind()), Offset: little.Uint64(r.take(8))}
}

func (r *valueReader) value(kind uint32) any {
	if kind == arrayType {
		return r.list(r.kind(), r.length())
	}
	return reflect.ValueOf(r.list(kind, 1)).Index(0).Interface()
}

func (r *valueReader) list(kind uint32, length int) any {
	list := reflect.MakeSlice(reflect.SliceOf(valueTypes[kind]), length, length).Interface()
	switch list := list.(type) {
	case []string:
		for i := range list {
			list[i] = r.text()
		}
	case []any:
		for i := range list {
			list[i] = r.value(arrayType)
		}
	default:
		_, _ = binary.Decode(r.take(binary.Size(list)), little, list) // the size is exact
	}
	return list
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
