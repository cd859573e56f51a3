// Package recipes turns the spelling of a format into a codec for each tensor of a model.
package recipes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"qeval/codecs"
)

// The words of a spelling.
const (
	blocksPrefix = "blocks:"
	presetPrefix = "preset:"
	filePrefix   = "recipe:"
	storedWord   = "stored"
	presetsWord  = "presets"
)

// A Recipe is a codec or a preset, and the rules on top of it.
type Recipe struct {
	// Name is the format as typed, in lower case but for paths. Parse takes it back.
	Name string
	// Family is the codec's, or "preset", or "recipe" for anything with rules.
	Family string
	// Files are the recipe files that were read.
	Files []string

	base
	// rules has the inline ones before the files'. The first match wins.
	rules []rule
}

// A base says how to store the tensors that no rule takes. The zero base leaves them as stored.
type base struct {
	blocks codecs.Codec
	preset *preset
	// bare is the name as typed, if it had no prefix.
	bare string
}

// Parse reads a format: a codec, a preset or recipe:FILE, then any number of +PATTERN=CODEC and
// +recipe:FILE. Each of more is one further such part, without its plus sign.
func Parse(format string, more ...string) (Recipe, error) {
	parts := append(splitParts(format), more...)
	var recipe Recipe
	var fromFiles []rule
	for i, part := range parts {
		part = foldPart(part, i)
		parts[i] = part
		path, isFile := strings.CutPrefix(part, filePrefix)
		switch {
		case isFile:
			file, err := readFile(path)
			if err != nil {
				return Recipe{}, err
			}
			if file.base != nil && i > 0 {
				return Recipe{}, fmt.Errorf("%s names its own codec or preset, so it must come first: %s", path, part)
			}
			if file.base != nil {
				recipe.base = *file.base
			}
			fromFiles, recipe.Files = append(fromFiles, file.rules...), append(recipe.Files, path)
		case i == 0:
			var err error
			if recipe.base, err = parseBase(part); err != nil {
				return Recipe{}, err
			}
		default:
			r, err := parseRule(part)
			if err != nil {
				return Recipe{}, err
			}
			recipe.rules = append(recipe.rules, r)
		}
	}
	slices.SortStableFunc(recipe.rules, byPrecedence)
	slices.SortStableFunc(fromFiles, byPrecedence)
	recipe.rules = append(recipe.rules, fromFiles...)
	recipe.Name = strings.Join(parts, "+")
	recipe.Family = recipe.family()
	return recipe, nil
}

func (r Recipe) family() string {
	switch {
	case len(r.rules) == 0 && r.blocks != nil:
		return r.blocks.Info().Family
	case len(r.rules) == 0 && r.preset != nil:
		return "preset"
	}
	return "recipe"
}

// CheckUnambiguous refuses a bare name that is both a quantized codec and a preset.
func (r Recipe) CheckUnambiguous() error {
	if p := findPreset(r.bare); r.blocks != nil && p != nil && !p.isFloat() {
		return fmt.Errorf("%[1]q could be two things: write preset:%[1]s for llama.cpp's mixture, "+
			"or blocks:%[1]s for that codec in the blocks, with embedding and head left as stored", r.bare)
	}
	return nil
}

// splitParts cuts a format at the plus signs that are not within a pattern or a last path.
func splitParts(format string) []string {
	pieces := strings.Split(format, "+")
	parts, start := []string{pieces[0]}, 1
	for i := start; i < len(pieces); i++ {
		if strings.Contains(pieces[i], "=") || isFile(pieces[i]) {
			parts, start = append(parts, strings.Join(pieces[start:i+1], "+")), i+1
		}
	}
	if start == len(pieces) {
		return parts
	}
	rest, last := strings.Join(pieces[start:], "+"), len(parts)-1
	if isFile(parts[last]) || strings.Count(parts[last], "=") > min(last, 1) {
		parts[last] += "+" + rest
		return parts
	}
	return append(parts, rest)
}

func isFile(part string) bool { return strings.HasPrefix(codecs.Fold(part), filePrefix) }

// foldPart trims part number i of a format, and lowers all but its path.
func foldPart(part string, i int) string {
	part = strings.TrimSpace(part)
	if isFile(part) {
		_, path, _ := strings.Cut(part, ":")
		return filePrefix + path
	}
	if pattern, codec, ok := strings.Cut(part, "="); ok && i > 0 {
		return codecs.Fold(pattern) + "=" + codecs.Fold(codec)
	}
	return codecs.Fold(part)
}

func parseBase(name string) (base, error) {
	if name, ok := strings.CutPrefix(name, blocksPrefix); ok {
		codec, err := lookupCodec(name)
		return base{blocks: codec}, err
	}
	if name, ok := strings.CutPrefix(name, presetPrefix); ok {
		if p := findPreset(name); p != nil {
			return base{preset: p}, nil
		}
		return base{}, &codecs.UnknownError{Name: presetPrefix + name, Known: presetNames(presetPrefix)}
	}
	if name == storedWord || name == "copy" {
		return base{}, nil
	}
	codec, err := codecs.Lookup(name)
	if unknown, ok := errors.AsType[*codecs.UnknownError](err); ok {
		if p := findPreset(name); p != nil {
			return base{preset: p}, nil
		}
		if strings.Contains(unknown.Name, "=") {
			return base{}, fmt.Errorf("the rule %q needs a codec or preset before it, as in q4_k_m+%[1]s or stored+%[1]s", name)
		}
		unknown.Known = slices.Compact(slices.Sorted(slices.Values(append(unknown.Known, presetNames("")...))))
	}
	return base{blocks: codec, bare: name}, err
}

// lookupCodec is codecs.Lookup for places where a preset cannot stand.
func lookupCodec(name string) (codecs.Codec, error) {
	codec, err := codecs.Lookup(name)
	if p := findPreset(name); err != nil && p != nil {
		return nil, fmt.Errorf("%s is a preset, and a single codec is needed here, such as %s", name, p.base)
	}
	return codec, err
}

func presetNames(prefix string) []string {
	var names []string
	for _, p := range presets {
		names = append(names, prefix+p.name)
	}
	return names
}

// Expand replaces "all", "presets" and the name of a family of codecs by their members, each with
// any rules that followed. It returns recipes' names, in order and without repeats.
func Expand(formats []string) ([]string, error) {
	var names []string
	for _, format := range formats {
		if strings.TrimSpace(format) == "" {
			continue
		}
		group := splitParts(format)[0]
		for _, member := range membersOf(group) {
			recipe, err := Parse(member + format[len(group):])
			if err != nil {
				return nil, err
			}
			if !slices.Contains(names, recipe.Name) {
				names = append(names, recipe.Name)
			}
		}
	}
	if len(names) == 0 && len(formats) > 0 {
		return nil, errors.New("the list of formats is empty")
	}
	return names, nil
}

// membersOf lists the formats that a name stands for: itself, unless it is a group's.
func membersOf(name string) []string {
	var members []string
	for _, codec := range codecs.Family(name) {
		members = append(members, codec.Info().Name)
	}
	if codecs.Fold(name) == presetsWord {
		for _, p := range presets {
			if _, err := codecs.Lookup(p.name); err != nil {
				members = append(members, p.name)
			} else if !p.isFloat() {
				members = append(members, presetPrefix+p.name)
			}
		}
	}
	if len(members) == 0 || slices.Contains(members, codecs.Fold(name)) {
		return []string{name}
	}
	return members
}
