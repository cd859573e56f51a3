package cmd

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"qeval/internal/recipes"
)

// repository is absolute, as tests change folder.
var repository, _ = filepath.Abs("..")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// eachPage runs a subtest on the README, and on each page of the manual.
func eachPage(t *testing.T, test func(t *testing.T, page string)) {
	for _, path := range append(must(filepath.Glob(repository+"/docs/*.md")), repository+"/README.md") {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, string(must(os.ReadFile(path)))) })
	}
}

var (
	codeBlock  = regexp.MustCompile("(?ms)^ *```.*?^ *```|^    [^\n]*")
	inlineCode = regexp.MustCompile("`[^`\n]+`")
	shellWord  = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	// A prompt, or variables that are set for one command.
	preamble = regexp.MustCompile(`^\s*(\$ )?([A-Z_]+=\S+ )*`)
)

// commandsIn splits lines of shell into words, up to a comment or a pipe.
func commandsIn(text string) (commands [][]string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		line = strings.Replace(preamble.ReplaceAllString(line, ""), "go run ./cmd/qeval ", "qeval ", 1)
		var words []string
		for _, word := range shellWord.FindAllString(line, -1) {
			if word == "#" || word == "|" {
				break
			}
			words = append(words, strings.Trim(word, `'"`))
		}
		if len(words) > 0 {
			commands = append(commands, words)
		}
	}
	return commands
}

func blockCommands(page string) [][]string {
	return commandsIn(strings.Join(codeBlock.FindAllString(strings.ReplaceAll(page, "\\\n", " "), -1), "\n"))
}

func inlineCommands(page string) [][]string {
	spans := inlineCode.FindAllString(codeBlock.ReplaceAllString(page, ""), -1)
	return commandsIn(strings.ReplaceAll(strings.Join(spans, "\n"), "`", ""))
}

func flagsOf(words []string) (names []string) {
	for _, word := range words {
		if name, _, _ := strings.Cut(word, "="); regexp.MustCompile(`^--?[a-z]`).MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}

// execute gives a command line to the real command, which parses and checks it. Then it calls work,
// with the command's own work as run.
func execute(t *testing.T, words []string, work func(cmd *cobra.Command, args []string, run func([]string) error) error) {
	t.Helper()
	root, args, out := newRoot(), words[1:], io.Discard
	if i := slices.Index(args, ">"); i >= 0 {
		file := must(os.Create(args[i+1]))
		defer file.Close()
		args, out = args[:i], file
	}
	for _, cmd := range root.Commands() {
		if own := cmd.RunE; own != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				return work(cmd, args, func(args []string) error { return own(cmd, args) })
			}
		}
	}
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(io.Discard)
	// A gate may give any verdict on the stand-ins.
	if err := root.ExecuteContext(t.Context()); err != nil && !errors.As(err, new(exitCode)) {
		t.Errorf("%s: %v", strings.Join(words, " "), err)
	}
}

func TestManualCommandsRun(t *testing.T) {
	t.Setenv("QEVAL_CACHE", t.TempDir())
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	s, ran := newStandIns(t), 0
	eachPage(t, func(t *testing.T, page string) {
		t.Chdir(t.TempDir())
		for _, words := range blockCommands(page) {
			if words[0] == "qeval" {
				execute(t, words, s.run)
				ran++
			}
		}
	})
	if ran == 0 {
		t.Error("no command was found")
	}
}

func TestManualMentionsRealCommandsAndFlags(t *testing.T) {
	root := newRoot()
	eachPage(t, func(t *testing.T, page string) {
		for _, words := range inlineCommands(page) {
			if words[0] != "qeval" {
				continue
			}
			cmd, _, err := root.Find(words[1:])
			cmd.InitDefaultHelpFlag()
			cmd.InitDefaultVersionFlag()
			for _, name := range flagsOf(words) {
				if !strings.Contains(strings.ReplaceAll(cmd.Flags().FlagUsages(), ",", " "), " "+name+" ") {
					err = errors.New("unknown flag " + name)
				}
			}
			if err != nil {
				t.Errorf("%s: %v", strings.Join(words, " "), err)
			}
		}
	})
}

// The other programs need peers or minutes, so their targets, tests and flags are looked up in the source.
func TestManualNamesRealTargetsTestsAndPrograms(t *testing.T) {
	eachPage(t, func(t *testing.T, page string) {
		for _, words := range slices.Concat(blockCommands(page), inlineCommands(page)) {
			files, patterns := wantedBy(words)
			var source []byte
			for _, path := range must(filepath.Glob(filepath.Join(repository, files))) {
				text, _ := os.ReadFile(path)
				source = append(source, text...)
			}
			for _, pattern := range patterns {
				if !regexp.MustCompile("(?m)" + pattern).Match(source) {
					t.Errorf("%s: nothing in %s matches %s", strings.Join(words, " "), files, pattern)
				}
			}
		}
	})
}

// wantedBy lists the patterns that some files must hold for a command to work.
func wantedBy(words []string) (files string, patterns []string) {
	line := strings.Join(words, " ")
	folder := regexp.MustCompile(` \./[\w/]*\w( |$)`).FindString(line)
	switch {
	case words[0] == "make":
		for _, word := range words[1:] {
			if variable, _, ok := strings.Cut(word, "="); ok {
				patterns = append(patterns, `\$\(`+variable+`\)`)
			} else if regexp.MustCompile(`^[a-z-]+$`).MatchString(word) && !strings.Contains(line, "=") || word == words[1] {
				patterns = append(patterns, "^"+word+":")
			}
		}
		return "Makefile", patterns
	case strings.HasPrefix(line, "go test ") && folder != "":
		for _, selected := range regexp.MustCompile(`-(?:run|bench|fuzz) \^?(\w+)`).FindAllStringSubmatch(line, -1) {
			patterns = append(patterns, `^func \w*`+selected[1])
		}
		return strings.TrimSpace(folder) + "/*_test.go", append(patterns, "^package ")
	case strings.HasPrefix(line, "go run ./"):
		files, patterns = words[2]+"/*.go", []string{"^package main"}
		for _, name := range flagsOf(words) {
			patterns = append(patterns, `flag\.\w+\(.*"`+strings.TrimLeft(name, "-")+`"`)
		}
	case strings.HasPrefix(line, "python tools/"):
		files, patterns = words[1], []string{"^import "}
		for _, name := range flagsOf(words) {
			patterns = append(patterns, `"`+name+`"`)
		}
	}
	return files, patterns
}

// checkFormats parses the formats that a command was given. A recipe's or a codebook's file must exist.
func checkFormats(cmd *cobra.Command) error {
	formats, _ := cmd.Flags().GetStringSlice("formats")
	if format, _ := cmd.Flags().GetString("format"); format != "" {
		formats = append(formats, format)
	}
	_, err := recipes.Expand(formats)
	return err
}
