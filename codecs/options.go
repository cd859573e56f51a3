package codecs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A choice is a set of options of which a spelling may have one. The first, which may be empty, is the default.
// An option that ends in N takes a number there, and one that ends in =FILE a path.
type choice []string

// An option is what a spelling picked from a choice.
type option struct {
	// form is the entry of the choice, such as gN.
	form   string
	number int
	path   string
}

func (o option) String() string {
	if prefix, ok := strings.CutSuffix(o.form, "N"); ok {
		return prefix + strconv.Itoa(o.number)
	}
	return strings.TrimSuffix(o.form, "FILE") + o.path
}

// maxGroup is far above any row's length, and keeps sizes from overflowing.
const maxGroup = 1 << 20

// pick matches the options of a spelling, in any order, to choices. It returns one option for each choice.
func pick(texts []string, choices ...choice) ([]option, error) {
	picked := make([]option, len(choices))
	for _, text := range texts {
		i, o := match(text, choices)
		switch {
		case i < 0 || text == "":
			var known []string
			for _, c := range choices {
				known = append(known, strings.TrimPrefix(strings.Join(c, "|"), "|"))
			}
			return nil, fmt.Errorf("unknown option %q; the options are %s", text, strings.Join(known, ", "))
		case strings.HasSuffix(o.form, "N") && (o.number < 1 || o.number > maxGroup):
			return nil, fmt.Errorf("in the option %s, N must be from 1 to %d", o.form, maxGroup)
		case strings.HasSuffix(o.form, "=FILE") && o.path == "":
			return nil, fmt.Errorf("the option %s needs the path of a file", o.form)
		case picked[i].form != "":
			return nil, fmt.Errorf("the options %s and %s exclude each other", picked[i], o)
		}
		picked[i] = o
	}
	for i, c := range choices {
		if picked[i].form == "" {
			picked[i].form = c[0]
		}
	}
	return picked, nil
}

// match finds the choice that has an option, or gives -1.
func match(text string, choices []choice) (int, option) {
	prefix := strings.TrimRight(text, "0123456789")
	// A number out of range comes back clamped, and a missing one as 0.
	number, _ := strconv.Atoi(text[len(prefix):])
	key, path, _ := strings.Cut(text, "=")
	for _, o := range []option{{form: text}, {form: prefix + "N", number: number}, {form: key + "=FILE", path: path}} {
		if i := slices.IndexFunc(choices, func(c choice) bool { return slices.Contains(c, o.form) }); i >= 0 {
			return i, o
		}
	}
	return -1, option{}
}

// spell joins a head and its options, and leaves out the defaults.
func spell(head string, options []option, defaults ...string) string {
	for _, o := range options {
		if text := o.String(); text != "" && !slices.Contains(defaults, text) {
			head += ":" + text
		}
	}
	return head
}

// registerSpellings registers what parsers make of spellings, so that All lists them.
func registerSpellings(spellings ...string) {
	for _, spelling := range spellings {
		c, err := Lookup(spelling)
		if err != nil {
			panic(err)
		}
		Register(c)
	}
}
