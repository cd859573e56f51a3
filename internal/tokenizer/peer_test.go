//go:build peer

package tokenizer

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qeval/internal/weights"
)

// checkLlamaCpp has llama-tokenize encode text with the GGUF that we write for a tokenizer.
func checkLlamaCpp(t *testing.T, original *Tokenizer, name, text string) {
	programs := os.Getenv("QEVAL_LLAMA_CPP")
	if programs == "" {
		t.Skip("QEVAL_LLAMA_CPP is not set")
	}
	keys := asGGUF(original, name)
	keys["general.architecture"] = "llama"
	var file bytes.Buffer
	must(0, weights.WriteGGUF(&file, keys, nil, nil))
	model := filepath.Join(t.TempDir(), "vocabulary.gguf")
	must(0, os.WriteFile(model, file.Bytes(), 0o600))
	tok := must(FromGGUF(keys))
	for _, parseSpecial := range []bool{false, true} {
		command := exec.Command(filepath.Join(programs, "llama-tokenize"), "-m", model, "--stdin", "--ids", "--no-escape")
		if !parseSpecial {
			command.Args = append(command.Args, "--no-parse-special")
		}
		var log bytes.Buffer
		command.Stdin, command.Stderr = strings.NewReader(text), &log
		output, err := command.Output()
		var want, got []int32
		if err != nil || json.Unmarshal(output, &want) != nil {
			t.Fatalf("%v: %s%s", err, output, &log)
		}
		if id, wanted := tok.BOS(); wanted {
			got = append(got, id)
		}
		if got = append(got, encode(tok, text, parseSpecial)...); !slices.Equal(got, want) {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			got, want = got[at:min(at+8, len(got))], want[at:min(at+8, len(want))]
			t.Errorf("parseSpecial %v, from token %d: got %v %q, want %v %q", parseSpecial, at, got, decode(tok, got), want, decode(tok, want))
		}
	}
}

func TestIDsMatchLlamaCpp(t *testing.T) {
	text := strings.Join(load[[]string]("texts.json"), "")
	for style := range ggufStyles {
		t.Run(style, func(t *testing.T) { checkLlamaCpp(t, fixture(style), style, text) })
	}
}
