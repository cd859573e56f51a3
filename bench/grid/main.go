//go:build linux

// Command grid times every command, and the Go API behind it, on models of several shapes.
// docs/performance.md has the results.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"qeval/bench/internal/programs"
)

var (
	qeval    = flag.String("qeval", "qeval", "the `program`")
	wikitext = flag.String("wikitext", "", "`folder` of wiki.test.raw")
	only     = flag.String("run", "", "time only the MODEL/JOB that match this `pattern`")
	skip     = flag.String("skip", "^$", "leave out those that match this `pattern`")
	api      = flag.String("api", "", "time the Go API too only for those that match this `pattern`")
	// A call has a process of its own, as a command has, so that its memory is its own.
	call   = flag.String("call", "", "only make the Go call of this `MODEL/JOB`, as grid has itself do")
	folder = flag.String("folder", "", "the workload's `folder`, for -call")
)

func main() {
	if flag.Parse(); *wikitext == "" {
		log.Fatal("give -wikitext")
	}
	if name, _, ok := strings.Cut(*call, "/"); ok {
		jobs := (&workload{name: name, dir: *folder}).jobs()
		programs.Check(jobs[slices.IndexFunc(jobs, func(j job) bool { return name+"/"+j.name == *call })].call())
		return
	}
	wanted, unwanted := regexp.MustCompile(*only), regexp.MustCompile(*skip)
	fmt.Printf("%-26s %10s %9s %10s %9s\n", "model/job", "command, s", "peak MiB", "Go API, s", "peak MiB")
	for _, name := range []string{"built-in", "gpt2", "smollm2", "wide", "other", "experts"} {
		dir, err := os.MkdirTemp("", "qeval-bench-")
		programs.Check(err)
		w := &workload{name: name, dir: dir}
		for _, j := range w.jobs() {
			if j.name = name + "/" + j.name; wanted.MatchString(j.name) && !unwanted.MatchString(j.name) {
				w.prepare()
				w.time(j)
			}
		}
		programs.Check(os.RemoveAll(dir))
	}
}

// A workload is a folder with a model, and the files that jobs read.
type workload struct {
	name, dir string
	prepared  bool
}

func (w *workload) file(name string) string { return filepath.Join(w.dir, name) }

func (w *workload) prepare() {
	if w.prepared {
		return
	}
	w.prepared = true
	programs.WriteModel(*qeval, w.name, w.file("model.gguf"))
	programs.Run("", *qeval, "calibrate", w.file("model.gguf"), "--no-cache", "--chunks", "1", "--output", w.file("imatrix.gguf"))
	programs.Run("", *qeval, "quantize", w.file("model.gguf"), "--format", preset, "--imatrix", w.file("imatrix.gguf"), "--output", w.file("small.gguf"))
	if w.name == "built-in" {
		w.prepareFiles()
	}
}

// A job is a command line, and the call that does the same. With no args, the call prints its own figures.
type job struct {
	name string
	args []string
	call func() error
}

func (w *workload) time(j job) {
	self, err := os.Executable()
	programs.Check(err)
	inGo := []string{"-wikitext", *wikitext, "-folder", w.dir, "-call", j.name}
	if j.args == nil {
		printed, _ := programs.Run("", self, inGo...)
		fmt.Printf("%-26s %s", j.name, printed)
		return
	}
	_, command := programs.Run("", *qeval, j.args...)
	line := fmt.Sprintf("%-26s %10.2f %9d", j.name, command.Seconds, command.Peak>>20)
	if regexp.MustCompile(*api).MatchString(j.name) {
		_, called := programs.Run("", self, inGo...)
		line += fmt.Sprintf(" %10.2f %9d", called.Seconds, called.Peak>>20)
	}
	fmt.Println(line)
}
