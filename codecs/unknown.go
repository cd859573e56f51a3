package codecs

import (
	"fmt"
	"strings"
)

// UnknownError refuses a format's name. A caller that knows more names, such as presets, may add them.
type UnknownError struct {
	Name  string
	Known []string
}

func (e *UnknownError) Error() string {
	hint := ""
	if nearest := e.nearest(); nearest != "" {
		hint = fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return fmt.Sprintf("unknown format %q%s; known formats: %s", e.Name, hint, strings.Join(e.Known, ", "))
}

// nearest returns the known name that a slip could have turned into Name, if there is one.
func (e *UnknownError) nearest() string {
	const maxEdits = 2
	unpunctuated := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	name := unpunctuated(e.Name)
	best, fewest := "", min(maxEdits+1, len(name))
	for _, known := range e.Known {
		if edits := editDistance(name, unpunctuated(known)); edits < fewest {
			best, fewest = known, edits
		}
	}
	return best
}

// editDistance is Levenshtein's distance in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
