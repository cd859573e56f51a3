package codecs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Parser makes a codec from the options of a spelling: for int4:g128:asym they are g128 and asym.
// Options are in lower case, except what follows an equals sign: that keeps its case and runs to
// the end of the spelling, so it can be any path.
type Parser func(options []string) (Codec, error)

var registry = struct {
	sync.RWMutex
	codecs  map[string]Codec
	parsers map[string]Parser
}{codecs: map[string]Codec{}, parsers: map[string]Parser{}}

// Register adds a codec to those that Lookup finds and All lists.
// It panics if the codec's Info is malformed or its name is taken.
func Register(c Codec) {
	info := c.Info()
	if !isWord(info.Name) || !isWord(info.Family) || info.Block < 1 {
		panic(fmt.Sprintf("codecs: %q needs a name and a family in lower case without spaces or commas, and a block of at least 1", info.Name))
	}
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.codecs[info.Name]; taken {
		panic(fmt.Sprintf("codecs: %q is registered twice", info.Name))
	}
	registry.codecs[info.Name] = c
}

func isWord(s string) bool {
	return s != "" && s != "all" && s == strings.ToLower(s) && !strings.ContainsAny(s, ", \t\r\n")
}

// RegisterParser makes Lookup call parse for each spelling head or head:OPTIONS
// that is not the name of a registered codec. It panics if head already has a parser.
func RegisterParser(head string, parse Parser) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.parsers[head]; taken {
		panic(fmt.Sprintf("codecs: %q has two parsers", head))
	}
	registry.parsers[head] = parse
}

// Fold returns a spelling without surrounding space and in lower case,
// except for the path that follows an equals sign.
func Fold(spelling string) string {
	spelling = strings.TrimSpace(spelling)
	options, _, _ := strings.Cut(spelling, "=")
	return strings.ToLower(options) + spelling[len(options):]
}

// Lookup returns the codec that a spelling names, whatever its case.
// A name that nothing is registered under gives an *UnknownError.
func Lookup(spelling string) (Codec, error) {
	spelling = Fold(spelling)
	beforePath, _, _ := strings.Cut(spelling, "=")
	parts := strings.Split(beforePath, ":")
	parts[len(parts)-1] += spelling[len(beforePath):]

	registry.RLock()
	c, parse, plain := registry.codecs[spelling], registry.parsers[parts[0]], registry.codecs[parts[0]]
	registry.RUnlock()
	switch {
	case c != nil:
		return c, nil
	case parse != nil:
		c, err := parse(parts[1:])
		if err != nil {
			return nil, fmt.Errorf("format %q: %w", spelling, err)
		}
		return c, nil
	case plain != nil:
		return nil, fmt.Errorf("format %q: %s takes no options", spelling, parts[0])
	}
	return nil, &UnknownError{Name: parts[0], Known: heads()}
}

// heads lists what a spelling can start with.
func heads() []string {
	registry.RLock()
	defer registry.RUnlock()
	names := slices.Collect(maps.Keys(registry.parsers))
	for name := range registry.codecs {
		head, _, _ := strings.Cut(name, ":")
		names = append(names, head)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// All returns the registered codecs by family, the smallest of each first.
func All() []Codec {
	registry.RLock()
	all := slices.Collect(maps.Values(registry.codecs))
	registry.RUnlock()
	slices.SortFunc(all, func(a, b Codec) int {
		return cmp.Or(
			cmp.Compare(a.Info().Family, b.Info().Family),
			cmp.Compare(NominalBits(a), NominalBits(b)),
			cmp.Compare(a.Info().Name, b.Info().Name))
	})
	return all
}

// Families returns the names of the registered codecs' families, sorted.
func Families() []string {
	var names []string
	for _, c := range All() {
		names = append(names, c.Info().Family)
	}
	return slices.Compact(names)
}

// Family returns the registered codecs of a family, all of them for "all", and nil for any other name.
func Family(name string) []Codec {
	name = Fold(name)
	var members []Codec
	for _, c := range All() {
		if name == "all" || name == c.Info().Family {
			members = append(members, c)
		}
	}
	return members
}

// NominalBits is the bits a weight that c takes, overhead counted, in a matrix of about 4096 by 4096.
func NominalBits(c Codec) float64 {
	const side = 4096
	block := c.Info().Block
	shape := Shape{Rows: side, Cols: divideUp(side, block) * block}
	return 8 * float64(c.Size(shape)) / float64(shape.Len())
}
