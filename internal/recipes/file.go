package recipes

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"qeval/internal/textfile"
)

// maxRules leaves room for a rule for each tensor of the largest models.
const maxRules = 10_000

// A recipeFile holds rules, after an optional codec or preset.
type recipeFile struct {
	base  *base
	rules []rule
}

// flagRules turns llama-quantize's flags into the start of the rule that means the same.
var flagRules = map[string]string{
	"--tensor-type":          "",
	"--token-embedding-type": "embedding=",
	"--output-tensor-type":   "head=",
}

func readFile(path string) (recipeFile, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return recipeFile{}, fmt.Errorf("reading the recipe: %w", err)
	}
	return parseFile(path, text)
}

var (
	comment      = regexp.MustCompile(`(^|\s)#.*`)
	spacedEquals = regexp.MustCompile(`[\s\p{Zs}]*=[\s\p{Zs}]*`)
	// A word ends at a space outside quotes.
	word     = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s\p{Zs}])+`)
	unquoted = strings.NewReplacer(`"`, "", `'`, "").Replace
)

// parseFile reads the words of llama-quantize's --tensor-type-file, and also comments,
// its flags as they are pasted from a script, and a codec or preset as the first word.
func parseFile(path, text string) (recipeFile, error) {
	var file recipeFile
	var flag, origin string
	number := 0
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		number++
		line = spacedEquals.ReplaceAllString(comment.ReplaceAllString(line, ""), "=")
		for _, w := range word.FindAllString(line, -1) {
			origin = fmt.Sprintf("%s:%d", path, number)
			w = unquoted(w)
			if name, rest, _ := strings.Cut(w, "="); flag == "" && strings.HasPrefix(name, "--") {
				if _, known := flagRules[name]; !known {
					return recipeFile{}, fmt.Errorf("%s: a recipe takes only the flags --tensor-type, --token-embedding-type and --output-tensor-type, not %s", origin, name)
				}
				flag, w = name, rest
			}
			if w == "" || w == `\` {
				continue
			}
			if err := file.add(flagRules[flag]+w, origin); err != nil {
				return recipeFile{}, fmt.Errorf("%s: %w", origin, err)
			}
			flag = ""
		}
	}
	switch {
	case flag != "":
		return recipeFile{}, fmt.Errorf("%s: %s lacks its value", origin, flag)
	case file.base == nil && file.rules == nil:
		return recipeFile{}, fmt.Errorf("%s holds no recipe", path)
	}
	return file, nil
}

func (f *recipeFile) add(word, origin string) error {
	first := foldPart(word, 0)
	isBase := !strings.Contains(word, "=") || strings.HasPrefix(first, blocksPrefix)
	switch {
	case len(f.rules) == maxRules:
		return fmt.Errorf("more than %d rules", maxRules)
	case isFile(word):
		return errors.New("a recipe file cannot name another")
	case isBase && f.base == nil && f.rules == nil:
		b, err := parseBase(first)
		f.base = &b
		return err
	}
	r, err := parseRule(foldPart(word, 1))
	r.origin = origin
	f.rules = append(f.rules, r)
	return err
}
