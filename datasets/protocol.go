package datasets

import (
	"fmt"
	"strings"
)

// Protocol is a way to cut a text into windows and to choose the scored
// positions. Perplexities are comparable only within one protocol.
type Protocol string

const (
	// LlamaCpp is llama-perplexity's: every window starts with BOS if the
	// model wants one, and only its second half is scored.
	LlamaCpp Protocol = "llama.cpp"
	// GPTQ is what papers report: rows joined by two newlines, at most one
	// BOS, and every position scored.
	GPTQ Protocol = "gptq"
)

// ParseProtocol reads a protocol's name, in any case.
func ParseProtocol(name string) (Protocol, error) {
	if p := Protocol(strings.ToLower(name)); p == LlamaCpp || p == GPTQ {
		return p, nil
	}
	return "", fmt.Errorf("unknown protocol %q; the protocols are %s and %s", name, LlamaCpp, GPTQ)
}

// DefaultContext is the length of the protocol's usual window, in tokens.
func (p Protocol) DefaultContext() int {
	if p == GPTQ {
		return 2048
	}
	return 512
}

// FirstScored is the first position of a window whose logits are scored.
func (p Protocol) FirstScored(context int) int {
	if p == GPTQ {
		return 0
	}
	return context / 2
}

// prepare returns the string that the protocol tokenizes.
func (p Protocol) prepare(text Text) string {
	if p == LlamaCpp {
		return strings.TrimSuffix(text.Content, "\n")
	}
	if text.Joined {
		return text.Content
	}
	// The rows of WikiText on the Hugging Face hub: each keeps its newline, and a blank one is empty.
	var rows []string
	for row := range strings.Lines(text.Content) {
		if strings.TrimSpace(row) == "" {
			row = ""
		}
		rows = append(rows, row)
	}
	return strings.Join(rows, recordSeparator)
}
