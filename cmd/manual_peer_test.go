//go:build peer

package cmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestManualUsesLlamaCppsRealFlags(t *testing.T) {
	folder := os.Getenv("QEVAL_LLAMA_CPP")
	if folder == "" {
		t.Skip("QEVAL_LLAMA_CPP is not set")
	}
	eachPage(t, func(t *testing.T, page string) {
		for _, words := range blockCommands(page) {
			if !strings.HasPrefix(words[0], "llama-") {
				continue
			}
			// llama-quantize exits with 1 after its help.
			help, _ := exec.CommandContext(t.Context(), filepath.Join(folder, words[0]), "--help").CombinedOutput()
			for _, name := range flagsOf(words) {
				if !regexp.MustCompile(`[\s\[]` + name + `[\s,\]]`).Match(help) {
					t.Errorf("%s has no flag %s", words[0], name)
				}
			}
		}
	})
}
