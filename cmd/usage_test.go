package cmd

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"qeval/codecs"
	"qeval/eval"
)

func outputOf(t *testing.T, args ...string) string {
	t.Helper()
	root, out := newRoot(), new(strings.Builder)
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(io.Discard)
	if err := root.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func checkPlain(t *testing.T, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > 80 || strings.ContainsAny(line, "\x1b\r") {
			t.Errorf("too wide, or not plain text: %q", line)
		}
	}
}

func TestEveryHelpFitsAndHasExamplesThatParse(t *testing.T) {
	t.Chdir(t.TempDir())
	provideNamedInFormats()
	root := newRoot()
	for _, cmd := range append(root.Commands(), root) {
		help := outputOf(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		checkPlain(t, help)
		if !strings.Contains(help, "Examples:") || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, words := range commandsIn(cmd.Example) {
			// The codebook is the work of the example before.
			if words[0] == "qeval" && !strings.Contains(strings.Join(words, " "), "codebook=") {
				execute(t, words, func(cmd *cobra.Command, _ []string, _ func([]string) error) error { return checkFormats(cmd) })
			}
		}
	}
}

// progressOf shows ten seconds of a task whose step has a long name, with a colour in it.
func progressOf(t *testing.T, onTerminal bool) string {
	var out strings.Builder
	synctest.Test(t, func(*testing.T) {
		display := newProgress(&out, onTerminal)
		for second := range 10 {
			display.show(eval.Progress{Task: "sweep", Step: "\x1b[31m" + strings.Repeat("q4_k, ", 20), Done: float64(second) / 10})
			time.Sleep(time.Second)
		}
		display.close()
	})
	return out.String()
}

func TestProgressInALogIsPlainLinesNowAndThen(t *testing.T) {
	log := progressOf(t, false)
	checkPlain(t, log)
	if !strings.HasPrefix(log, "sweep  60%, 4s left: ") || strings.Count(log, "sweep") != 1 {
		t.Error(log)
	}
}

func TestProgressOnATerminalOnlyMovesTheCursor(t *testing.T) {
	screen := progressOf(t, true)
	checkPlain(t, regexp.MustCompile(`\x1b\[\d*[AJ]`).ReplaceAllString(screen, ""))
	if !strings.Contains(screen, "60%") {
		t.Errorf("%q", screen)
	}
}

// completions asks as a shell does. The last line is the directive.
func completions(t *testing.T, args ...string) []string {
	lines := strings.Fields(outputOf(t, append([]string{cobra.ShellCompNoDescRequestCmd}, args...)...))
	return lines[:len(lines)-1]
}

func TestCompletion(t *testing.T) {
	t.Chdir(t.TempDir())
	provideNamedInFormats()
	for typed, want := range map[string]string{
		"sweep --formats q4_k":               "q4_k q4_k_m q4_k_s",
		"sweep --formats q8_0,int4,k-":       "q8_0,int4,k-quants",
		"sweep --formats=pre":                "preset: presets",
		"sweep --formats q8_0,preset:q4_k_":  "q8_0,preset:q4_k_m q8_0,preset:q4_k_s",
		"sweep --formats blocks:q4_":         "blocks:q4_0 blocks:q4_1 blocks:q4_k",
		"sweep --formats recipe:m":           "recipe:mix.txt",
		"sweep --formats q4_k_m+head=q8":     "q4_k_m+head=q8_0",
		"tensors --formats pow2:exponents=e": "pow2:exponents=exponents.json",
		"tune --formats q4_k":                "q4_k",
		"quantize --format q4_":              "q4_k_m q4_k_s",
		"quantize --format blocks:n":         "blocks:nvfp4",
		"quantize --tensor-type attn_v=q6":   "attn_v=q6_k",
		"quantize --output-tensor-type q6":   "q6_k",
		"export --format pow2:int8":          "pow2:int8 pow2:int8:round",
		"formats q8_0 tern":                  "ternary",
		"sweep --protocol ":                  "llama.cpp gptq",
		"compare --activations ":             "full int8",
		"tune --rounding ":                   "nearest feedback",
		"sweep --text wi":                    "wikitext2 wikitext2:valid",
		"report --columns name,kld_m":        "name,kld_max name,kld_median",
		"gate --min top1":                    "top1= top10_overlap=",
		"completion ":                        "bash fish powershell zsh",
		"sensitivity --format q4_k_m+@0=bf":  "q4_k_m+@0=bf16",
	} {
		if got := strings.Join(completions(t, strings.Split(typed, " ")...), " "); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
	offered := completions(t, "sweep", "--formats", "")
	for _, codec := range codecs.All() {
		if !slices.Contains(offered, codec.Info().Name) {
			t.Errorf("%s is not offered", codec.Info().Name)
		}
	}
}
