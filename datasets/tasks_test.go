package datasets

import (
	"reflect"
	"testing"
)

var taskForms = map[string]Task{
	"Tea: A man boils water. he\r\n1\r\na.\r\npours it.\r\nb.\r\nc.\r\n\r\n": {"Tea: A man boils water. He", []string{" a.", " pours it.", " b.", " c."}, []int{2, 9, 2, 2}, 1},
	`{"query": "Question: Where?\n", "choices": ["café", "x"], "gold": 1.0}`: {"Question: Where?\nAnswer:", []string{" café", " x"}, []int{4, 1}, 1},
	`{"query": "Two and two:\n", "choices": ["4", "5"], "gold": "0"}`:        {"Two and two:", []string{"\n 4", "\n 5"}, []int{1, 1}, 0},
	`{"context": "She shut the", "continuation": "door"}`:                    {"She shut the", []string{" door"}, []int{4}, 0},
}

func TestTaskForms(t *testing.T) {
	for content, want := range taskForms {
		got, err := LoadTasks(save(t, "tasks", content))
		must(t, err)
		if !reflect.DeepEqual(got, Tasks{"tasks", len(want.Continuations) == 1, []Task{want}}) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestLoadTasksNamesTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                 "no tasks",
		"a\n0\nb\nc\n":     "line 1: the task is cut short",
		"a\nB\nb\nc\nd\ne": `line 2: "B" is not a number`,
		`{"query": "a", "choices": ["b", "c"], "gold": 0.5}`: "no choice's number",
		`{"text": "a"}`: `the record has ["text"]`,
		`{"query": "a", "choices": ["b", "c"], "gold": 2}`: "numbered 0 to 1",
		`{"query": "a", "choices": ["b", "c"]}`:            `no "gold" field`,
		`{"query": "a", "choices": ["b", ""], "gold": 0}`:  "continuation 1 is empty",
	} {
		_, err := LoadTasks(save(t, "tasks", content))
		wantError(t, err, want)
	}
}

func TestTaskEncode(t *testing.T) {
	context, continuations, err := Task{Context: "ab", Continuations: []string{" c"}}.Encode(byteTokens{true})
	if err != nil || string(context) != "^ab" || string(continuations[0]) != " c" {
		t.Errorf("got %q, %q, %v", context, continuations, err)
	}
}

func FuzzParseTasks(f *testing.F) {
	for content := range taskForms {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		tasks, err := parseTasks("tasks", content)
		if err != nil {
			return
		}
		for _, task := range tasks.Items {
			if task.Context == "" || task.Lengths[task.Gold] == 0 {
				t.Errorf("accepted %#v", task)
			}
		}
	})
}
