package codecs

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"qeval/internal/textfile"
)

// maxExponent is beyond what any float32 needs.
const maxExponent = 200

func readExponents(path string) (map[string]int, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	exponents, err := parseExponents(text)
	if err != nil {
		return nil, fmt.Errorf(`%s: %w; the file should look like {"dense_kernel": -14, "dense_bias": -10}`, path, err)
	}
	return exponents, nil
}

// parseExponents reads a JSON object of whole numbers. It walks the tokens, as Unmarshal would hide a repeated name.
func parseExponents(text string) (map[string]int, error) {
	var syntax *json.SyntaxError
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); errors.As(err, &syntax) {
		return nil, fmt.Errorf("line %d: %w (JSON has no comments or trailing commas)", 1+strings.Count(text[:max(0, syntax.Offset-1)], "\n"), err)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, errors.New("it is not a JSON object")
	}
	exponents := map[string]int{}
	for decoder.More() {
		// The syntax is known to be sound, so this is a string.
		key, _ := decoder.Token()
		name := key.(string)
		var number json.Number
		err := decoder.Decode(&number)
		exponent, notNumber := number.Float64()
		if err != nil || notNumber != nil || exponent != math.Trunc(exponent) || math.Abs(exponent) > maxExponent {
			return nil, fmt.Errorf("the exponent of %q is not a whole number from -%d to %[2]d", name, maxExponent)
		}
		if earlier, repeated := exponents[name]; repeated && earlier != int(exponent) {
			return nil, fmt.Errorf("%q has two exponents", name)
		}
		exponents[name] = int(exponent)
	}
	return exponents, nil
}

// CheckNames refuses an exponent for a tensor that is not among names, which would be silently unused.
func (c *Pow2) CheckNames(names []string) error {
	unused := maps.Clone(c.exponents)
	for _, name := range names {
		delete(unused, name)
	}
	if len(unused) == 0 {
		return nil
	}
	return fmt.Errorf("%s: there is no tensor named %q; the names are such as %q",
		c.name, slices.Min(slices.Collect(maps.Keys(unused))), names[:min(3, len(names))])
}
