package recipes

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// A rule is an explicit choice: PATTERN[@LAYERS]=CODEC.
type rule struct {
	text string
	// origin is the file and line, or empty for a rule typed inline.
	origin string
	// A rule has either the role embedding or head, or a pattern.
	role    role
	pattern *regexp.Regexp
	layers  *layerRange
	// codec is nil for "stored".
	codec codecs.Codec
}

var roleWords = map[string]role{"embedding": embedding, "head": head}

// byPrecedence puts the embedding's rule, and then the head's, before all patterns.
func byPrecedence(a, b rule) int { return cmp.Compare(cmp.Or(a.role, other), cmp.Or(b.role, other)) }

// parseRule reads a rule that foldPart has folded.
func parseRule(text string) (rule, error) {
	r := rule{text: text}
	if err := r.parse(); err != nil {
		return rule{}, fmt.Errorf("%s: %w", r, err)
	}
	return r, nil
}

func (r *rule) parse() (err error) {
	target, codec, _ := strings.Cut(r.text, "=")
	if target == "" || codec == "" {
		return errors.New("expected PATTERN=CODEC, as in attn_v=q8_0")
	}
	if codec != storedWord {
		if r.codec, err = lookupCodec(codec); err != nil {
			return err
		}
	}
	if r.role = roleWords[target]; r.role != 0 {
		return nil
	}
	pattern, layers, hasLayers := strings.Cut(target, "@")
	if hasLayers {
		if r.layers, err = parseLayers(layers); err != nil {
			return err
		}
	}
	r.pattern, err = regexp.Compile(pattern)
	return err
}

func (r rule) String() string {
	if r.origin != "" {
		return fmt.Sprintf("%s: rule %s", r.origin, r.text)
	}
	return "rule " + r.text
}

// matches says whether the rule speaks of a tensor, in a model of depth layers.
func (r rule) matches(name string, tied bool, depth int) bool {
	switch r.role {
	case embedding:
		return name == tensorname.Embedding || roleOf(name, tied) == embedding
	case head:
		return roleOf(name, tied) == head
	}
	return r.pattern.MatchString(strings.ToLower(name)) && (r.layers == nil || r.layers.holds(tensorname.Block(name), depth))
}

// A layerRange holds the layers from first to last. Negative ones count from the end: -1 is the last.
type layerRange struct{ first, last int }

var layersSyntax = regexp.MustCompile(`^(?:(\d{1,6})(?:(-)(\d{1,6})?)?|(first|last)([1-9]\d{0,5})?)$`)

func parseLayers(text string) (*layerRange, error) {
	match := layersSyntax.FindStringSubmatch(text)
	if match == nil {
		return nil, fmt.Errorf("%q is not a range of layers: write 7, 0-3, 28-, first4 or last2", text)
	}
	number := func(digits string, otherwise int) int {
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
		return otherwise
	}
	from, dash, to, end, count := number(match[1], 0), match[2], number(match[3], -1), match[4], number(match[5], 1)
	switch {
	case end == "first":
		return &layerRange{0, count - 1}, nil
	case end == "last":
		return &layerRange{-count, -1}, nil
	case dash == "":
		return &layerRange{from, from}, nil
	case to >= 0 && to < from:
		return nil, fmt.Errorf("the layers %s run backwards", text)
	}
	return &layerRange{from, to}, nil
}

func (r layerRange) holds(layer, depth int) bool {
	resolve := func(n int) int {
		if n < 0 {
			return depth + n
		}
		return n
	}
	return layer >= 0 && resolve(r.first) <= layer && layer <= resolve(r.last)
}

// applyRules returns the rule that decides each tensor that has one. It refuses a rule that would
// be ignored, except a file's where an earlier one overrides it.
func applyRules(rules []rule, tensors []weights.Tensor, tied bool) (map[string]rule, error) {
	var open, kept []string
	depth := 0
	for _, t := range tensors {
		depth = max(depth, tensorname.Block(t.Name)+1)
		if quantizable(t) {
			open = append(open, t.Name)
		} else {
			kept = append(kept, t.Name)
		}
	}
	decided := map[string]rule{}
	for _, r := range rules {
		var earlier *rule
		won := false
		for _, name := range open {
			if !r.matches(name, tied, depth) {
				continue
			}
			if winner, taken := decided[name]; taken {
				earlier = &winner
			} else {
				decided[name], won = r, true
			}
		}
		switch {
		case won:
		case earlier == nil:
			if i := slices.IndexFunc(kept, func(name string) bool { return r.matches(name, tied, depth) }); i >= 0 {
				return nil, fmt.Errorf("%s matches only tensors that are never quantized, such as %s", r, kept[i])
			}
			return nil, fmt.Errorf("%s matches no tensor; the model has %d layers, and the matrices %s", r, depth, kindsOf(open))
		case r.codecName() == earlier.codecName():
		case r.role == head && earlier.role == embedding && (r.origin == "") == (earlier.origin == ""):
			return nil, fmt.Errorf("%s contradicts %s: this model's embedding is also its head", r, earlier)
		case r.origin == "":
			return nil, fmt.Errorf("%s has no effect, because the first match wins and %s comes before it", r, earlier)
		}
	}
	return decided, nil
}

func (r rule) codecName() string {
	if r.codec == nil {
		return storedWord
	}
	return r.codec.Info().Name
}

// kindsOf lists tensors' names with their layers' numbers folded together.
func kindsOf(names []string) string {
	var kinds []string
	for _, name := range names {
		kinds = append(kinds, strings.Replace(name, tensorname.BlockPrefix(tensorname.Block(name)), "blk.N.", 1))
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), ", ")
}
