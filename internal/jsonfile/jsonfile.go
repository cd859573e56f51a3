// Package jsonfile reads JSON files, with errors in their own terms.
package jsonfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"qeval/internal/misfit"
	"qeval/internal/textfile"
)

// Read decodes the object that a file holds. Its errors name the file, and the line or key at fault.
func Read(path string, into any) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("%s: %w", path, cmp.Or(misfit.Of(text), Locate(err, text)))
	}
	return nil
}

// Locate puts an error in the file's terms, and not in those of Go's types.
func Locate(err error, text string) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: not valid JSON: %w", 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), err)
	}
	switch wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case !ok:
		return err
	case wrong.Field == "":
		return errors.New("not a JSON object")
	default:
		// The path also names the structs that are embedded on the way.
		keys := slices.DeleteFunc(strings.Split(strings.ToLower(wrong.Field), "."), func(key string) bool { return !strings.Contains(text, `"`+key+`"`) })
		return fmt.Errorf("%s has an unexpected %.40s", strings.Join(keys, "."), wrong.Value)
	}
}
