package eval

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"qeval/metrics"
)

func mustRules(t *testing.T, text string) []Rule {
	t.Helper()
	rules, err := parseRules(text)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestGateOutcomes(t *testing.T) {
	worse := func(klds ...float64) func(_, current *Results) {
		return func(_, current *Results) { *current = *simulated(2, 28, klds...) }
	}
	speeds := func(value float64, cpu string) func(baseline, current *Results) {
		return func(baseline, current *Results) {
			baseline.Machine.CPU, current.Machine.CPU = "one", cpu
			baseline.Rows[0].Matvec, current.Rows[0].Matvec = new(metrics.Between(100, 95, 105)), new(metrics.Between(value, value-5, value+5))
		}
	}
	quiz := func(wrong int) func(baseline, current *Results) {
		return func(baseline, current *Results) {
			correct := slices.Repeat([]bool{true}, 1000)
			baseline.Rows[0].Tasks = []TaskScore{newTaskScore("quiz", "", correct, nil, nil)}
			clear(correct[:wrong])
			current.Rows[0].Tasks = []TaskScore{newTaskScore("quiz", "", correct, nil, nil)}
		}
	}
	same := func(_, _ *Results) {}
	for name, c := range map[string]struct {
		change func(baseline, current *Results)
		rules  string
		want   Status
	}{
		"the same":               {same, `{metric = "kld", margin = "0%"}`, Pass},
		"other luck":             {worse(0.1, 0.01, 0), "", Pass},
		"better":                 {worse(0.05, 0.001, 0), "", Pass},
		"worse":                  {worse(0.1, 0.013, 0), "", Fail},
		"at the margin":          {worse(0.1, 0.011, 0), "", Inconclusive},
		"a wider margin":         {worse(0.1, 0.013, 0), `{metric = "kld", formats = "Q?", margin = "50%"}`, Pass},
		"another row's margin":   {worse(0.1, 0.013, 0), `{metric = "kld", formats = "*0", margin = "50%"}`, Fail},
		"the last rule holds":    {worse(0.1, 0.013, 0), `{metric = "kld", margin = "1%"}, {metric = "kld", margin = "off"}`, Pass},
		"within the noise floor": {worse(0.1, 0.01, 2e-6), "", Pass},
		"no longer exact":        {worse(0.1, 0.01, 1e-3), "", Fail},
		"over a limit":           {same, `{metric = "kld", max = 0.05}`, Fail},
		"under a limit":          {same, `{metric = "top1", formats = "q0", min = "99%"}`, Fail},
		"within limits":          {same, `{metric = "bytes", min = 1e6, max = "4 MiB"}`, Pass},
		"a quantile":             {worse(0.3, 0.01, 0), `{metric = "kld", margin = "off"}, {metric = "kld_median", margin = "5%"}`, Fail},
		"larger":                 {func(_, r *Results) { r.Rows[0].Bytes += 1e5 }, "", Fail},
		"missing":                {func(_, r *Results) { r.Rows = r.Rows[1:] }, "", Fail},
		"new":                    {func(r, _ *Results) { r.Rows = r.Rows[1:] }, "", Pass},
		"failed":                 {func(_, r *Results) { r.Rows[0].fail(errors.New("broken")) }, "", Fail},
		"not measured":           {func(_, r *Results) { r.Rows[0].KLD = nil }, "", Fail},
		"not finite":             {func(_, r *Results) { r.Rows[0].KLD.Value = math.NaN() }, "", Fail},
		"another build":          {func(_, r *Results) { r.Version, r.Config.Model, r.Rounding = "v9", "moved", "feedback" }, "", Pass},
		"the reference moved": {func(_, r *Results) {
			_ = r.Reference.setScores(slices.Repeat([][]float32{slices.Repeat([]float32{-1}, 15)}, 28))
		}, "", Fail},
		"as fast":                 {speeds(95, "one"), "", Pass},
		"slower":                  {speeds(50, "one"), "", Fail},
		"perhaps slower":          {speeds(75, "one"), "", Inconclusive},
		"slower on another CPU":   {speeds(50, "two"), "", Pass},
		"slower on fewer threads": {func(a, b *Results) { speeds(50, "one")(a, b); a.Rows[0].Measurements = []Measurement{{Threads: 8}} }, "", Pass},
		"a few more wrong":        {quiz(10), `{metric = "acc:quiz", margin = "5%"}`, Pass},
		"many more wrong":         {quiz(100), `{metric = "acc:quiz", margin = "5%"}`, Fail},
		"too few windows":         {func(a, b *Results) { *a, *b = *simulated(1, 4, 0.1), *simulated(2, 4, 0.2) }, "", Inconclusive},
		"few, but the same":       {func(a, b *Results) { *a, *b = *simulated(1, 4, 0.1), *simulated(1, 4, 0.1) }, "", Pass},
		"tensors": {func(a, b *Results) {
			a.Kind, b.Kind, b.Rows[0].RMSE = KindTensors, KindTensors, new(*a.Rows[0].RMSE*1.03)
		}, "", Fail},
	} {
		t.Run(name, func(t *testing.T) {
			baseline, current := simulated(1, 28, 0.1, 0.01, 0), simulated(1, 28, 0.1, 0.01, 0)
			c.change(baseline, current)
			verdict, err := Gate(baseline, current, mustRules(t, "rule = ["+c.rules+"]")...)
			if err != nil || verdict.Status != c.want {
				t.Errorf("got %+v and %v, want %s", verdict, err, c.want)
			}
		})
	}
}

func TestTheWindowsAskedForSettleACheck(t *testing.T) {
	gate := func(windows int) Check {
		verdict, err := Gate(simulated(1, windows, 0.1), simulated(2, windows, 0.106))
		if err != nil {
			t.Fatal(err)
		}
		return verdict.Checks[slices.IndexFunc(verdict.Checks, func(c Check) bool { return c.Metric == "kld" })]
	}
	first := gate(8)
	if first.Status != Inconclusive || first.Needs <= 8 {
		t.Fatalf("8 windows gave %s, and ask for %d", first.Status, first.Needs)
	}
	if second := gate(first.Needs); second.Status != Pass {
		t.Errorf("%d windows gave %s", first.Needs, second.Status)
	}
}

func TestMoreRowsWidenTheIntervals(t *testing.T) {
	r := simulated(1, 8, slices.Repeat([]float64{0.1}, 10)...)
	if verdict, err := Gate(r, r); err != nil || verdict.Level != 0.99 {
		t.Errorf("got %+v and %v", verdict, err)
	}
}

func TestGateRefusesAndNamesTheCause(t *testing.T) {
	for want, change := range map[string]func(*Results){
		"the reference (toy with hash aaaa and toy with hash ffff)": func(r *Results) { r.Reference.Hash = "ffff" },
		"the tokens (text with hash bbbb and text with hash ffff)":  func(r *Results) { r.Text.Hash = "ffff" },
		"the protocol (llama.cpp and gptq)":                         func(r *Results) { r.Text.Protocol = "gptq" },
		"the number of windows (8 and 9)":                           func(r *Results) { *r = *simulated(1, 9, 0.1) },
		"the kind of results (sweep and bench)":                     func(r *Results) { r.Kind = KindBench },
		"the results were edited":                                   func(r *Results) { r.Rows[0].KLD.Value *= 2 },
		`no row that matches "q9"`:                                  func(*Results) {},
	} {
		current := simulated(1, 8, 0.1)
		change(current)
		if _, err := Gate(simulated(1, 8, 0.1), current, Rule{Metric: "kld", Formats: "q9", Max: new(1.0)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

var badRules = map[string]string{
	"[[rule]]\nmetric = 'kld'\nmargn = '5%'":    `line 3: unknown key "rule.margn"`,
	"[margins]\nkld = '5%'":                     `line 1: unknown key "margins"`,
	"[[rule]]\nmetric = 'kdl'\nmargin = '5%'":   `line 2: unknown metric "kdl"`,
	"[[rule]]\nmetric = 'kld'\nmargin = 0.05":   `line 3: "0.05" is no margin`,
	"[[rule]]\nmetric = 'kld'\nmargin = '-5%'":  `line 3: "-5%" is no margin`,
	"[[rule]]\nmetric = 'kld'\nmax = nan":       `line 3: "nan" is no limit`,
	"[[rule]]\nmetric = 'bytes'\nmax = '4,5GB'": `line 3: "4,5GB" is no limit`,
	"[[rule]]\nmetric = 'top1'\nmin = 90":       "rule 1: top1 is a share",
	"[[rule]]\nmetric = 'kld'":                  "rule 1: it has no margin",
	"[[rule]]\nmax = 1":                         "rule 1: it names no metric",
	"[[rule]]\nmetric\u00a0= 1":                 "no-break space",
}

func TestBadRulesAreRefusedWithTheirPlace(t *testing.T) {
	for text, want := range badRules {
		if _, err := parseRules(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLimitsTakeUnits(t *testing.T) {
	for value, want := range map[string]float64{"1e-3": 0.001, "90 %": 0.9, "1.5GiB": 3 << 29, "20G": 2e10, "-2": -2} {
		rule, err := ParseRule("max", "Bytes="+value+"@pow2:exponents=a@b.json")
		if err != nil || *rule.Max != want || rule.Metric != "bytes" || rule.Formats != "pow2:exponents=a@b.json" {
			t.Errorf("%s: got %+v and %v, want %g", value, rule, err, want)
		}
	}
}

func FuzzRules(f *testing.F) {
	for text := range badRules {
		f.Add(text)
	}
	f.Add("kld=5%@q*")
	f.Add("[[rule]]\nmetric = 'top1'\nformats = 'q*'\nmargin = '5%'\nmin = 0.1")
	results := simulated(1, 8, 0.1)
	f.Fuzz(func(_ *testing.T, text string) {
		rules, _ := parseRules(text)
		if rule, err := ParseRule("margin", text); err == nil {
			rules = append(rules, rule)
		}
		_, _ = Gate(results, results, rules...)
	})
}
