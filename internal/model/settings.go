package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"qeval/internal/weights"
)

// Limits far above any real model's, which bound what a damaged file can make us allocate.
const (
	maxLayers   = 1 << 10
	maxHeadSize = 1 << 12
	maxExperts  = 1 << 12
	maxSize     = 1 << 24
	maxContext  = 1 << 30
)

// settings reads a config.json or a GGUF's metadata. It keeps the first error, and returns
// harmless values after one, so that a list of reads needs a single check at its end.
type settings struct {
	values weights.Metadata
	// prefix goes before each key.
	prefix string
	asked  map[string]bool
	err    error
}

func newSettings(values weights.Metadata, prefix string) *settings {
	return &settings{values: values, prefix: prefix, asked: map[string]bool{}}
}

func (s *settings) fail(err error) { s.err = cmp.Or(s.err, err) }

// key returns the full name of a key, and notes that the key is understood.
func (s *settings) key(name string) string {
	s.asked[s.prefix+name] = true
	return s.prefix + name
}

func (s *settings) has(name string) bool { return s.values.Has(s.key(name)) }

// read returns a setting, or the fallback if there is one and the setting is absent.
func read[T any](s *settings, name string, get func(string) (T, error), fallback []T) T {
	if len(fallback) > 0 && !s.has(name) {
		return fallback[0]
	}
	value, err := get(s.key(name))
	s.fail(err)
	return value
}

func (s *settings) text(name string, fallback ...string) string {
	return read(s, name, s.values.String, fallback)
}

func (s *settings) flag(name string, fallback ...bool) bool {
	return read(s, name, s.values.Bool, fallback)
}

// integer returns a whole number from low to high.
func (s *settings) integer(name string, low, high int, fallback ...int) int {
	value := read(s, name, s.values.Int, fallback)
	if value < low || value > high {
		s.fail(fmt.Errorf("%s is %d, but must be from %d to %d", s.key(name), value, low, high))
		return low
	}
	return value
}

// positive returns a number above zero.
func (s *settings) positive(name string, fallback ...float64) float64 {
	value := read(s, name, s.values.Float, fallback)
	if value <= 0 {
		s.fail(fmt.Errorf("%s is %v, but must be positive", s.key(name), value))
		return 1
	}
	return value
}

// refuse fails on a setting that is not implemented.
func (s *settings) refuse(name string) {
	key := s.key(name)
	s.fail(fmt.Errorf("the setting %s = %.60s is not implemented", key, fmt.Sprint(s.values[key])))
}

// allow refuses a setting unless it is absent or prints as one of values.
func (s *settings) allow(name string, values ...string) {
	if s.has(name) && !slices.Contains(values, fmt.Sprint(s.values[s.key(name)])) {
		s.refuse(name)
	}
}

// forbid refuses each of the settings that is switched on.
func (s *settings) forbid(names ...string) {
	for _, name := range names {
		s.allow(name, "0", "false", "[]", "map[]")
	}
}

// forbidOthers forbids the settings that have not been asked for.
func (s *settings) forbidOthers() {
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		if name, ok := strings.CutPrefix(key, s.prefix); ok && !s.asked[key] {
			s.forbid(name)
		}
	}
}

// ignore marks settings that do not change the logits.
func (s *settings) ignore(names ...string) {
	for _, name := range names {
		s.key(name)
	}
}

// object returns the settings within a JSON object, which may be absent. It has its own error.
func (s *settings) object(name string) *settings {
	inner := newSettings(weights.Metadata{}, s.key(name)+".")
	object, ok := s.values[s.key(name)].(map[string]any)
	if !ok && s.has(name) {
		s.fail(fmt.Errorf("%s must be an object", s.key(name)))
	}
	for key, value := range object {
		inner.values[inner.prefix+key] = value
	}
	return inner
}

// setDefault gives a value to a key that is omitted. An explicit null is not an omission.
func (s *settings) setDefault(name string, value any) {
	if _, ok := s.values[s.prefix+name]; !ok {
		s.values[s.prefix+name] = value
	}
}
