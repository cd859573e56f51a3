package weights

import (
	"fmt"
	"math"
	"reflect"
)

// Metadata holds a GGUF's values in the Go types that match the stored ones: uint32, float32,
// string, []string, []int32 and so on. An array of arrays is a []any.
type Metadata map[string]any

// Has reports whether key has a value.
func (m Metadata) Has(key string) bool { return m[key] != nil }

// String returns a string.
func (m Metadata) String(key string) (string, error) { return get(m, key, "a string", as[string]) }

// Bool returns a truth value.
func (m Metadata) Bool(key string) (bool, error) { return get(m, key, "true or false", as[bool]) }

// Int returns a whole number of any type.
func (m Metadata) Int(key string) (int, error) { return get(m, key, "a whole number", asInt) }

// Float returns a finite number of any type.
func (m Metadata) Float(key string) (float64, error) { return get(m, key, "a finite number", asFloat) }

// Strings returns a list of strings.
func (m Metadata) Strings(key string) ([]string, error) {
	return get(m, key, "a list of strings", asList(as[string]))
}

// Floats returns a list of finite numbers of any type.
func (m Metadata) Floats(key string) ([]float64, error) {
	return get(m, key, "a list of finite numbers", asList(asFloat))
}

func get[T any](m Metadata, key, want string, convert func(any) (T, bool)) (T, error) {
	value, ok := convert(m[key])
	switch {
	case !m.Has(key):
		return value, fmt.Errorf("%s is missing", key)
	case !ok:
		return value, fmt.Errorf("%s must be %s, not %.40s", key, want, fmt.Sprintf("%#v", m[key]))
	}
	return value, nil
}

func as[T any](value any) (T, bool) {
	typed, ok := value.(T)
	return typed, ok
}

func asFloat(value any) (float64, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return float64(v.Int()), true
	case v.CanUint():
		return float64(v.Uint()), true
	case v.CanFloat():
		return v.Float(), math.Abs(v.Float()) <= math.MaxFloat64
	}
	return 0, false
}

func asInt(value any) (int, bool) {
	number, ok := asFloat(value)
	return int(number), ok && number == math.Trunc(number) && math.Abs(number) < 1<<53
}

func asList[T any](convert func(any) (T, bool)) func(any) ([]T, bool) {
	return func(value any) ([]T, bool) {
		v := reflect.ValueOf(value)
		if v.Kind() != reflect.Slice {
			return nil, false
		}
		list := make([]T, v.Len())
		for i := range list {
			var ok bool
			if list[i], ok = convert(v.Index(i).Interface()); !ok {
				return nil, false
			}
		}
		return list, true
	}
}
