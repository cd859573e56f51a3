package datasets

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Tasks are the tasks of one file, all of one kind.
type Tasks struct {
	Name string
	// LastWord tasks have one continuation, and are right if each of its tokens
	// is the model's first choice. The others are multiple choice, and are right
	// if the gold continuation has the highest log probability.
	LastWord bool
	Items    []Task
}

// Task is one question, prompted as lm-evaluation-harness does with no examples.
type Task struct {
	// Context ends in no white space: that begins each continuation.
	Context       string
	Continuations []string
	// Lengths are what acc_norm divides log probabilities by: the characters of
	// each choice, without the white space put before it.
	Lengths []int
	Gold    int
}

// LoadTasks reads llama.cpp's HellaSwag text, or JSON Lines with query, choices
// and gold, or with context and continuation. The file may be compressed (.gz, .bz2).
func LoadTasks(path string) (Tasks, error) {
	content, err := readFile(path)
	if err != nil {
		return Tasks{}, err
	}
	tasks, err := parseTasks(path, content)
	if err != nil {
		return Tasks{}, fmt.Errorf("%s: %w", path, err)
	}
	tasks.Name = filepath.Base(path)
	return tasks, nil
}

func parseTasks(path, content string) (Tasks, error) {
	trimmed := strings.TrimSpace(content)
	switch {
	case trimmed == "":
		return Tasks{}, errors.New("it holds no tasks")
	case trimmed[0] == '{' || isJSONLines(path, content):
		return parseTaskRecords(content)
	}
	return parseHellaSwag(content)
}

func parseTaskRecords(content string) (tasks Tasks, err error) {
	err = eachRecord(content, func(r record) error {
		if len(tasks.Items) == 0 {
			tasks.LastWord = !r.has("choices")
			if tasks.LastWord && !r.has("continuation") {
				return fmt.Errorf("a task has query, choices and gold, or context and continuation; the record has %.40q", r.fields())
			}
		}
		parse := parseMultipleChoice
		if tasks.LastWord {
			parse = parseLastWord
		}
		task, err := parse(r)
		tasks.Items = append(tasks.Items, task)
		return err
	})
	return tasks, err
}

func parseMultipleChoice(r record) (Task, error) {
	var query string
	var choices []string
	var number json.Number // also 1.0 and "1", as data frames and HellaSwag write it
	if err := errors.Join(
		r.get("query", "a string", &query),
		r.get("choices", "a list of strings", &choices),
		r.get("gold", "a choice's number, from 0", &number),
	); err != nil {
		return Task{}, err
	}
	gold, err := strconv.Atoi(strings.TrimSuffix(number.String(), ".0"))
	if err != nil {
		return Task{}, fmt.Errorf(`"gold" is %.40s, which is no choice's number`, number)
	}
	if len(choices) < 2 {
		return Task{}, fmt.Errorf("a task needs two choices or more, and this has %d", len(choices))
	}
	// The published ARC and PIQA files stop short of the harness's cue for the answer.
	if strings.HasPrefix(query, "Question:") && !strings.Contains(query, "Answer:") {
		query = strings.TrimSuffix(query, "\n") + "\nAnswer:"
	}
	return newTask(query, choices, gold)
}

func parseLastWord(r record) (Task, error) {
	var context, word string
	if err := errors.Join(r.get("context", "a string", &context), r.get("continuation", "a string", &word)); err != nil {
		return Task{}, err
	}
	return newTask(context, []string{strings.TrimPrefix(word, " ")}, 0)
}

// parseHellaSwag reads six lines a task: the context, the gold index and four endings.
func parseHellaSwag(content string) (Tasks, error) {
	const form = "HellaSwag text has six lines a task: the context, the right ending's number and four endings"
	var tasks Tasks
	lines := strings.Split(strings.TrimRightFunc(content, unicode.IsSpace), "\n")
	for i := 0; i < len(lines); {
		if strings.TrimSpace(lines[i]) == "" {
			i++
			continue
		}
		if len(lines)-i < 6 {
			return Tasks{}, fmt.Errorf("line %d: the task is cut short; %s", i+1, form)
		}
		group := lines[i : i+6]
		for j := range group {
			group[j] = strings.TrimSpace(group[j])
		}
		gold, err := strconv.Atoi(group[1])
		if err != nil {
			return Tasks{}, fmt.Errorf("line %d: %.40q is not a number; %s", i+2, group[1], form)
		}
		task, err := newTask(capitalizeFragment(group[0]), group[2:], gold)
		if err != nil {
			return Tasks{}, fmt.Errorf("line %d: %w", i+1, err)
		}
		tasks.Items = append(tasks.Items, task)
		i += 6
	}
	return tasks, nil
}

// fragment is the unfinished sentence, in lower case, that ends the context of a task from a video caption.
var fragment = regexp.MustCompile(`[.!?] ([a-z])[^.!?]*$`)

// capitalizeFragment gives that sentence the capital that the harness does.
func capitalizeFragment(context string) string {
	at := fragment.FindStringSubmatchIndex(context)
	if at == nil {
		return context
	}
	return context[:at[2]] + strings.ToUpper(context[at[2]:at[3]]) + context[at[3]:]
}

func newTask(prompt string, choices []string, gold int) (Task, error) {
	task := Task{Context: strings.TrimRightFunc(prompt, unicode.IsSpace), Gold: gold}
	if task.Context == "" {
		return Task{}, errors.New("the task's context is empty")
	}
	if gold < 0 || gold >= len(choices) {
		return Task{}, fmt.Errorf("the right choice is %d, but the choices are numbered 0 to %d", gold, len(choices)-1)
	}
	for i, choice := range choices {
		if choice == "" {
			return Task{}, fmt.Errorf("continuation %d is empty", i)
		}
		task.Continuations = append(task.Continuations, prompt[len(task.Context):]+" "+choice)
		task.Lengths = append(task.Lengths, utf8.RuneCountInString(choice))
	}
	return task, nil
}

// Encode tokenizes a task as the harness does: a continuation's tokens are
// those of the whole string past the number that the context has alone. The
// context begins with BOS if the model wants it.
func (t Task) Encode(tok Tokenizer) (context []int32, continuations [][]int32, err error) {
	if context, _, err = tok.Encode(t.Context, true); err != nil {
		return nil, nil, err
	}
	for _, continuation := range t.Continuations {
		whole, _, err := tok.Encode(t.Context+continuation, true)
		if err != nil {
			return nil, nil, err
		}
		if len(context) == 0 || len(whole) <= len(context) {
			return nil, nil, fmt.Errorf("the context %.40q or its continuation %.40q has no tokens", t.Context, continuation)
		}
		continuations = append(continuations, whole[len(context):])
	}
	if bos, wanted := tok.BOS(); wanted && context[0] != bos {
		context = slices.Insert(context, 0, bos)
	}
	return context, continuations, nil
}
