package cmd_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"qeval/cmd"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"qeval": func() { os.Exit(cmd.Main()) }})
}

// Scripts find the repository in $ROOT, and its tiny models in $MODELS.
func TestScripts(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("ROOT", root)
			env.Setenv("MODELS", filepath.Join(root, "internal", "model", "testdata"))
			env.Setenv("QEVAL_CACHE", filepath.Join(env.WorkDir, ".cache"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"fits": fits},
	})
}

var wideOrSteering = regexp.MustCompile(`.{81,}|.*[\x1b\r].*`)

// fits checks that the last command printed plain text, within 80 columns.
func fits(script *testscript.TestScript, _ bool, _ []string) {
	out := script.ReadFile("stdout")
	if line := wideOrSteering.FindString(out); line != "" || out == "" {
		script.Fatalf("missing, too wide, or not plain text: %q", line)
	}
}
