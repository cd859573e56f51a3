package eval

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qeval/metrics"
)

func resultsJSON(t testing.TB, r *Results) string {
	t.Helper()
	var text strings.Builder
	if err := r.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func storedResults(t testing.TB) []string {
	paths, _ := filepath.Glob("testdata/schema*/*.json")
	if len(paths) == 0 {
		t.Fatal("there are no stored results")
	}
	var texts []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	return texts
}

// The stored files never change: every later release must read all that they hold.
func TestStoredResultsLoseNothing(t *testing.T) {
	for _, stored := range storedResults(t) {
		results, err := parseResults(stored)
		if err != nil {
			t.Fatal(err)
		}
		var before, after any
		if json.Unmarshal([]byte(stored), &before) != nil || json.Unmarshal([]byte(resultsJSON(t, results)), &after) != nil {
			t.Fatal("not JSON")
		}
		if !reflect.DeepEqual(before, after) {
			t.Errorf("reading and writing changed the results of %s", results.Reference.Name)
		}
	}
}

func TestBadResultsAreRefusedByCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"schema": 2, "version": "v9.0.0", "rows": 7}`: "schema 2, from qeval v9.0.0",
		`{"rows": []}`:                   `no "schema"`,
		"{\n\"schema\": 1,\n}":           "line 3",
		``:                               "not a results file",
		`{"schema": 1, "kind": "dance"}`: `unknown kind "dance"`,
		`{"schema": 1, "kind": "sweep", "rows": [{"name": "a"}, {"name": "a"}]}`:                 `two rows are named "a"`,
		`{"schema": 1, "kind": "sweep", "rows": [{"name": "a", "window_sums": {"tokens": 1}}]}`:  "do not cover",
		`{"schema": 1, "kind": "sweep", "rows": [{"name": "a", "tasks": [{"name": "quiz"}]}]}`:   `task "quiz"`,
		`{"schema": 1, "kind": "sweep", "shard": {"index": 3, "count": 2}}`:                      "no shard 3 of 2",
		`{"schema": 1, "kind": "sweep", "rows": [{"name": "a", "kld": {"value": null}}]}`:        "no value",
		`{"schema": 1, "kind": "sweep", "rows": [{"name": "a", "kld": {"value": 1, "low": 0}}]}`: "one end",
	} {
		if _, err := parseResults(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzResults(f *testing.F) {
	for _, text := range storedResults(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		results, err := parseResults(text)
		if err != nil {
			return
		}
		_, _ = Gate(results, results)
		merged, _ := Merge(results, results)
		for _, r := range merged {
			if _, err := parseResults(resultsJSON(t, r)); err != nil {
				t.Errorf("merging gave a file that does not open: %v", err)
			}
		}
	})
}

func TestRankMarksFrontTiesAndNoise(t *testing.T) {
	r := simulated(1, 28, 0.5, 0.1, 0.1, 0.3, 5e-6, 0)
	// The third row is the second, a little worse in one window.
	r.Rows[2].Scores = simulated(1, 28, 0.5, 0.1).Rows[1].Scores
	r.Rows[2].Windows.KLD[3] += 0.01
	r.Rows[2].KLD.Value += 1e-5
	r.Rank()
	want := []Marks{
		{Pareto: true}, {Pareto: true, TiedWith: []string{"q2"}}, {TiedWith: []string{"q1"}}, {},
		{Pareto: true, NearNoiseFloor: true}, {Pareto: true},
	}
	for i, row := range r.Rows {
		if !reflect.DeepEqual(row.Marks, want[i]) {
			t.Errorf("%s: got %+v, want %+v", row.Name, row.Marks, want[i])
		}
	}
}

func TestWorstTokensAreInTheirContext(t *testing.T) {
	pieces := []string{"a", "b", "\xe4", "\xb8\xad", "e"}
	tokens := [][]metrics.Token{{{KLD: 9}, {KLD: 1}, {KLD: 2, Candidate: metrics.Prediction{Top: 4}}}}
	var row Row
	row.setScores([]int{0, 1, 3}, 1, tokens, [][]int32{{0, 1, 2, 3, 4}}, func(id int32) string { return pieces[id] })
	var got []string
	for _, w := range row.Worst {
		got = append(got, w.Before+"|"+w.Token+"|"+w.After+"|"+w.Candidate.Top)
	}
	if want := []string{"ab中|e||e", `ab|\xe4|\xb8\xade|a`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLogitsThatAreNotFiniteFailTheRow(t *testing.T) {
	row := Row{Name: "a", RMSE: new(1.0)}
	row.setScores([]int{0}, 0, [][]metrics.Token{{{KLD: float32(math.NaN())}}}, [][]int32{{0, 0}}, nil)
	if want := (Row{Name: "a", Error: "the logits are not finite"}); !reflect.DeepEqual(row, want) {
		t.Errorf("got %+v", row)
	}
}

func TestTaskScoresPairWithTheReference(t *testing.T) {
	reference := newTaskScore("quiz", "", []bool{true, true, true, false}, nil, nil)
	score := newTaskScore("quiz", "", []bool{true, false, false, true}, []bool{true, false, false, false}, &reference)
	got := []float64{score.Acc.Value, score.AccNorm.Value, score.AccChange.Value, score.Flips.Value}
	if want := []float64{0.5, 0.25, -0.25, 0.75}; !slices.Equal(got, want) || score.Correct != "1001" {
		t.Errorf("got %v and %s, want %v", got, score.Correct, want)
	}
}
