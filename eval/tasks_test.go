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
)

// taskFiles are model-written. tools/run_harness.py made answers.json from them.
var taskFiles = []string{"testdata/tasks/questions.jsonl", "testdata/tasks/endings.txt", "testdata/tasks/words.jsonl"}

type harnessAnswers struct {
	Perplexity float64
	Tasks      [][]struct {
		LogProbs []float64 `json:"log_probs"`
		Acc      byte
		AccNorm  byte `json:"acc_norm"`
	}
}

// checkAgainstHarness takes the model's name in answers.json, and ours for it.
func checkAgainstHarness(t *testing.T, name, spec string, tolerance float64) {
	var all map[string]harnessAnswers
	data, err := os.ReadFile("testdata/tasks/answers.json")
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil {
		t.Fatal(err)
	}
	want := all[name]
	s, err := startScoring(t.Context(), Config{Model: spec, Tasks: taskFiles, Text: []string{taskFiles[1]}, Protocol: "gptq", Context: 96, Chunks: 3}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Reference.Close()
	results, err := s.finish(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := results.Reference.Perplexity.Value; !(math.Abs(got/want.Perplexity-1) < 0.0002) {
		t.Errorf("the gptq protocol's perplexity is %v, and transformers' %v", got, want.Perplexity)
	}
	for f, tasks := range s.Tasks {
		answers, err := s.ReferenceAnswers(t.Context(), tasks)
		score := results.Reference.Tasks[f]
		if err != nil || score.Items != len(want.Tasks[f]) {
			t.Fatalf("%s: %d tasks, and %v", tasks.Name, score.Items, err)
		}
		if s.Reference.TrainedContext == 256 && tasks.Truncated != 1 {
			t.Errorf("%s: %d tasks are too long for a tiny model, want 1", tasks.Name, tasks.Truncated)
		}
		for i, item := range want.Tasks[f] {
			if !slices.EqualFunc(answers.LogProbs[i], item.LogProbs, func(a, b float64) bool { return math.Abs(a-b) < tolerance }) {
				t.Errorf("%s, task %d: log probabilities %.4f, and the harness's %v", tasks.Name, i+1, answers.LogProbs[i], item.LogProbs)
			}
			if score.Correct[i] != '0'+item.Acc || !tasks.LastWord && score.CorrectNorm[i] != '0'+item.AccNorm {
				t.Errorf("%s, task %d: marked %s and %s, and the harness has %+v", tasks.Name, i+1, score.Correct, score.CorrectNorm, item)
			}
		}
	}
}

func TestTinyModelsMatchTheHarnessAndTransformers(t *testing.T) {
	for _, name := range []string{"gpt2", "llama", "gemma3", "mixtral"} {
		t.Run(name, func(t *testing.T) {
			checkAgainstHarness(t, "internal/model/testdata/"+name, tinyModelToQuantize(name), 0.02)
		})
	}
}

// Where only the token " the" has a logit, and two models give it opposite ones, it leads in just one.
func TestALastWordIsRightIfEveryTokenLeads(t *testing.T) {
	const the = 259
	var models []string
	for _, sign := range []float32{1, -1} {
		token := -1
		models = append(models, withRows(t, tinyModelToQuantize("llama"), "^output.weight", func(row []float32) {
			if token++; token != the {
				clear(row)
			}
			for i := range row {
				row[i] *= sign
			}
		}))
	}
	path := filepath.Join(t.TempDir(), "words.jsonl")
	if err := os.WriteFile(path, []byte(`{"context": "Over", "continuation": "the"}
{"context": "Over", "continuation": "then"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	results := mustCompare(t, Config{Model: models[0], Candidates: models[1:], Context: 8, Chunks: 1, Tasks: []string{path}}, Options{})
	reference, candidate := results.Reference.Tasks[0], results.Rows[0].Tasks[0]
	if both := reference.Correct + candidate.Correct; both != "1000" && both != "0010" || candidate.Flips.Value != 0.5 {
		t.Errorf("the marks are %s and %s, and %v of them flip", reference.Correct, candidate.Correct, candidate.Flips.Value)
	}
}

func sweepTasks(t *testing.T, config Config, options Options) (results *Results, steps []string) {
	t.Helper()
	var done float64
	options.Progress = func(p Progress) {
		if done = p.Done; !slices.Contains(steps, p.Step) {
			steps = append(steps, p.Step)
		}
	}
	config.Model, config.Context, config.Chunks = tinyModelToQuantize("llama"), 32, 3
	results, err := Sweep(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	if steps != nil && math.Abs(done-1) > 1e-9 {
		t.Errorf("progress ended at %v", done)
	}
	return results, steps
}

func TestTasksDependOnNoResource(t *testing.T) {
	config := Config{Formats: []string{"f32", "int2:g64"}, Tasks: taskFiles}
	want, _ := sweepTasks(t, config, Options{Threads: 1})
	if got, _ := sweepTasks(t, config, Options{Threads: 5, Memory: 1}); !reflect.DeepEqual(got, want) {
		t.Error("batches of one task give other results")
	}
	changed := false
	for i, reference := range want.Reference.Tasks {
		if exact := want.Rows[0].Tasks[i]; exact.Correct != reference.Correct || exact.CorrectNorm != reference.CorrectNorm || exact.Flips.Value != 0 {
			t.Errorf("f32 has %+v, and the reference %+v", exact, reference)
		}
		changed = changed || want.Rows[1].Tasks[i].CorrectNorm != reference.CorrectNorm
	}
	if !changed {
		t.Error("two bits change no answer")
	}
}

func TestTheCacheKnowsTheTasks(t *testing.T) {
	options, path := Options{Cache: Cache{Dir: t.TempDir()}}, filepath.Join(t.TempDir(), "quiz.jsonl")
	questions, err := os.ReadFile(taskFiles[0])
	if err != nil {
		t.Fatal(err)
	}
	regraded := strings.Replace(string(questions), `"gold": 0`, `"gold": 1`, 1)
	for _, c := range []struct {
		name, tasks, format  string
		items                int
		reference, candidate bool
	}{
		{"the first run", string(questions), "q8_0", 0, true, true},
		{"the same again", string(questions), "q8_0", 0, false, false},
		{"another format", string(questions), "f16", 0, false, true},
		{"fewer tasks", string(questions), "q8_0", 2, true, true},
		{"another right answer", regraded, "q8_0", 0, true, true},
	} {
		if err := os.WriteFile(path, []byte(c.tasks), 0o600); err != nil {
			t.Fatal(err)
		}
		config := Config{Formats: []string{c.format}, Tasks: []string{path}, TaskItems: c.items}
		got, steps := sweepTasks(t, config, options)
		if slices.Contains(steps, "reference on quiz") != c.reference || slices.Contains(steps, c.format+" on quiz") != c.candidate {
			t.Errorf("%s ran %q", c.name, steps)
		}
		if want, _ := sweepTasks(t, config, Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives other results from the cache", c.name)
		}
	}
}
