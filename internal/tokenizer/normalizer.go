package tokenizer

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A normalizer is one of Unicode's normal forms, a prefix or a replacement.
type normalizer struct {
	form     string
	prefix   string
	old, new string
}

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

var markSpaces, prependMarker = normalizer{old: " ", new: spaceMarker}, normalizer{prefix: spaceMarker}

// maxGrowth bounds how many times longer normalizing makes a text. NFKD's worst is 11.
const maxGrowth = 32

func normalize(normalizers []normalizer, text string) (string, error) {
	limit := maxGrowth * len(text)
	for _, n := range normalizers {
		switch {
		case n.form != "":
			text = normalForms[n.form].String(text)
		case n.old != "":
			text = strings.ReplaceAll(text, n.old, n.new)
		case text != "":
			text = n.prefix + text
		}
		if len(text) > limit {
			return "", fmt.Errorf("the tokenizer's normalizers make the text over %d times longer", maxGrowth)
		}
	}
	return text, nil
}

func newNormalizer(step component) (normalizer, error) {
	if len(step.Prepend) > maxGrowth || len(step.Content) > maxGrowth {
		return normalizer{}, fmt.Errorf("normalizer %s inserts more than the limit of %d bytes", step.Type, maxGrowth)
	}
	switch step.Type {
	case "NFC", "NFD", "NFKC", "NFKD":
		return normalizer{form: step.Type}, nil
	case "Prepend":
		return normalizer{prefix: step.Prepend}, nil
	case "Replace":
		if step.Pattern.String == "" {
			return normalizer{}, errors.New("unsupported normalizer Replace with a pattern that is not a String")
		}
		return normalizer{old: step.Pattern.String, new: step.Content}, nil
	}
	return normalizer{}, unsupported("normalizer", step.Type, "NFC", "NFD", "NFKC", "NFKD", "Prepend", "Replace", "Sequence")
}
