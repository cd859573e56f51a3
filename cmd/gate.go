package cmd

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/internal/atomicfile"
	"qeval/internal/weights"
	"qeval/reports"
	"qeval/runners"
)

func init() { commands = append(commands, newGate) }

type gateFlags struct {
	margins, junit, summary, out string
	rules                        []eval.Rule
	update, json                 bool
	run                          runFlags
}

func newGate() *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:   "gate BASELINE.json [CURRENT.json]",
		Short: "Fail if results are worse than a baseline",
		Long: `Compare results with a baseline, row by row and in pairs over the same windows.
With one file, the baseline's own configuration is run again.

By default KL divergence may rise by 10%, size by 1% and the RMSE of tensors by
2%, speed may fall by 25%, and the reference's perplexity may move by 0.1%.

The exit status is 0 for a pass, 1 for a regression, 3 for too little data to
tell, and 2 for an error.`,
		Example: `  qeval sweep --json > baseline.json
  qeval gate baseline.json --junit gate.xml
  qeval gate old.json new.json --margin 'kld=20%@iq*' --min top1=90%@q4_k`,
		Args: cobra.RangeArgs(1, 2),
		RunE: f.gate,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.margins, "margins", "", "read margins and limits from this TOML `file`")
	flags.Var(ruleFlag{"margin", &f.rules}, "margin", "how much worse a metric may get, as `METRIC=N%[@FORMATS]`; may be repeated")
	flags.Var(ruleFlag{"min", &f.rules}, "min", "a metric's lower limit, as `METRIC=VALUE[@FORMATS]`")
	flags.Var(ruleFlag{"max", &f.rules}, "max", "a metric's upper limit, as `METRIC=VALUE[@FORMATS]`")
	flags.BoolVar(&f.update, "update", false, "make the current results the baseline")
	flags.BoolVar(&f.json, "json", false, "print the verdict as JSON")
	flags.StringVar(&f.junit, "junit", "", "write JUnit XML to this `file`")
	flags.StringVar(&f.summary, "summary", "", "write a Markdown summary to this `file`; one is always added to $GITHUB_STEP_SUMMARY")
	flags.StringVar(&f.out, "out", "", "write the current results and their report in this `folder`")
	f.run.register(cmd)
	return cmd
}

// ruleFlag adds to one list, so that rules keep the order in which they were typed.
type ruleFlag struct {
	setting string
	rules   *[]eval.Rule
}

func (ruleFlag) String() string { return "" }
func (ruleFlag) Type() string   { return "rule" }
func (r ruleFlag) Set(spelling string) error {
	rule, err := eval.ParseRule(r.setting, spelling)
	*r.rules = append(*r.rules, rule)
	return err
}

func (f *gateFlags) gate(cmd *cobra.Command, paths []string) error {
	if err := f.checkOutputs(paths); err != nil {
		return err
	}
	if f.margins != "" {
		rules, err := eval.ReadRules(f.margins)
		if err != nil {
			return err
		}
		f.rules = append(rules, f.rules...)
	}
	baseline, err := eval.ReadResults(paths[0])
	first := f.update && len(paths) == 2 && errors.Is(err, fs.ErrNotExist)
	if err != nil && !first {
		return err
	}
	current, err := f.current(cmd, baseline, paths[1:])
	if err != nil {
		return err
	}
	if first {
		baseline = current
	}
	verdict, err := eval.Gate(baseline, current, f.rules...)
	switch {
	case err == nil:
		err = f.emit(cmd, verdict)
	case f.update && errors.Is(err, eval.ErrIncomparable):
		say(cmd, "qeval: %v", err)
		err = nil
	}
	switch {
	case err != nil:
		return err
	case f.update:
		if err = current.SaveBaseline(paths[0]); err == nil {
			say(cmd, "qeval: updated %s", paths[0])
		}
		return err
	case verdict.Status == eval.Fail:
		return exitCode(1)
	case verdict.Status == eval.Inconclusive:
		return exitCode(3)
	}
	return nil
}

// checkOutputs keeps above all the baseline from being replaced, after which any regression would pass.
func (f *gateFlags) checkOutputs(paths []string) error {
	notInput := func(output string, inputs ...string) error {
		if _, err := os.Stat(output); err != nil {
			return nil // It is new, and --out may yet make its folder.
		}
		return runners.CheckOutput(output, new(weights.Set), append([]string{f.margins}, inputs...)...)
	}
	err := errors.Join(notInput(f.junit, paths...), notInput(f.summary, paths...))
	if f.out != "" && err == nil {
		err = cmp.Or(reports.CheckFolder(f.out), notInput(filepath.Join(f.out, "results.json"), paths[0]))
	}
	return err
}

// current reads the second file, or else runs the baseline again.
func (f *gateFlags) current(cmd *cobra.Command, baseline *eval.Results, paths []string) (results *eval.Results, err error) {
	if len(paths) > 0 {
		results, err = eval.ReadResults(paths[0])
	} else {
		err = f.run.run(cmd, func(options eval.Options) (err error) {
			results, err = eval.Rerun(cmd.Context(), baseline, options)
			return err
		})
	}
	if err == nil && f.out != "" {
		err = reports.Write(f.out, []*eval.Results{results}, reports.Options{})
	}
	return results, err
}

func (f *gateFlags) emit(cmd *cobra.Command, verdict *eval.Verdict) (err error) {
	if f.json {
		err = printJSON(cmd, verdict)
	} else {
		err = reports.GateTerminal(cmd.OutOrStdout(), verdict)
	}
	write := func(path string, render func(io.Writer, *eval.Verdict) error) {
		if path != "" {
			err = errors.Join(err, atomicfile.Write(path, func(w io.Writer) error { return render(w, verdict) }))
		}
	}
	write(f.junit, reports.GateJUnit)
	write(f.summary, reports.GateMarkdown)
	if path := os.Getenv("GITHUB_STEP_SUMMARY"); path != "" {
		// Other commands of the step write there too.
		file, openErr := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
		if openErr != nil {
			return errors.Join(err, openErr)
		}
		err = errors.Join(err, reports.GateMarkdown(file, verdict), file.Close())
	}
	return err
}
