package datasets

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// record is one line of JSON Lines.
type record map[string]json.RawMessage

// isJSONLines goes by the extension or, as a pipe has none, by a first line that is a record with a text.
func isJSONLines(source, content string) bool {
	name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(source), ".gz"), ".bz2")
	for _, extension := range []string{".jsonl", ".ndjson", ".json"} {
		if strings.HasSuffix(name, extension) {
			return true
		}
	}
	line, _, _ := strings.Cut(strings.TrimSpace(content), "\n")
	var first record
	return json.Unmarshal([]byte(line), &first) == nil && first.has("text")
}

// joinRecords makes one text of the records' "text" fields.
func joinRecords(content string) (string, error) {
	var texts []string
	err := eachRecord(content, func(r record) error {
		var text string
		err := r.get("text", "a string", &text)
		texts = append(texts, strings.ReplaceAll(text, "\r\n", "\n"))
		return err
	})
	return strings.Join(texts, recordSeparator), err
}

// eachRecord visits the objects of JSON Lines. An error gains the number of the line.
func eachRecord(content string, visit func(record) error) error {
	decoder := json.NewDecoder(strings.NewReader(content))
	for {
		rest := strings.TrimLeft(content[decoder.InputOffset():], " \t\r\n")
		if rest == "" {
			return nil
		}
		var r record
		var err error
		if rest[0] == '[' {
			err = errors.New("an array, where JSON Lines has one object a line; convert it with: jq -c '.[]'")
		} else if rest[0] != '{' {
			err = fmt.Errorf("found %.20q, where JSON Lines has one object a line", rest)
		} else if err = decoder.Decode(&r); err != nil {
			err = fmt.Errorf("not valid JSON: %w", err)
		} else {
			err = visit(r)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", 1+strings.Count(content[:len(content)-len(rest)], "\n"), err)
		}
	}
}

func (r record) has(field string) bool { return r[field] != nil }

func (r record) fields() []string { return slices.Sorted(maps.Keys(r)) }

// get decodes a field that must be there. kind describes its type for the message.
func (r record) get(field, kind string, into any) error {
	if !r.has(field) {
		return fmt.Errorf("no %q field; the record has %.40q", field, r.fields())
	}
	if string(r[field]) == "null" || json.Unmarshal(r[field], into) != nil {
		return fmt.Errorf("%q must be %s, not %.40s", field, kind, r[field])
	}
	return nil
}
