package cmd

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"qeval/eval"
	"qeval/reports"
)

// A progress shows a bar on a terminal, and a line now and then in a log.
type progress struct {
	out  io.Writer
	bars *mpb.Progress
	bar  *mpb.Bar

	task            string
	status          atomic.Value
	started, logged time.Time
	// doneAtStart is what a resumed download already had.
	doneAtStart float64
}

func newProgress(out io.Writer, onTerminal bool) *progress {
	p := &progress{out: out}
	if onTerminal {
		p.bars = mpb.New(mpb.WithOutput(out), mpb.WithWidth(22), mpb.WithAutoRefresh())
	}
	return p
}

func (p *progress) show(now eval.Progress) {
	const steps, logEvery = 1000, 5 * time.Second
	fresh := now.Task != p.task
	if fresh {
		p.task, p.started, p.logged, p.doneAtStart = now.Task, time.Now(), time.Now(), now.Done
	}
	status := fmt.Sprintf("%3.0f%%", 100*now.Done)
	if done := now.Done - p.doneAtStart; done > 0.01 {
		left := time.Duration(float64(time.Since(p.started)) * (1 - now.Done) / done)
		status += fmt.Sprintf(", %v left", left.Round(time.Second))
	}
	if now.Step != "" {
		status += ": " + now.Step
	}
	p.status.Store(oneLine(status))

	if p.bars == nil {
		if time.Since(p.logged) > logEvery {
			p.logged = time.Now()
			fmt.Fprint(p.out, reports.Message(now.Task+" "+status, true))
		}
		return
	}
	if fresh {
		p.dropBar()
		p.bar = p.bars.AddBar(0, mpb.PrependDecorators(decor.Name(oneLine(now.Task))),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.status.Load().(string) })))
		p.bar.SetTotal(steps, false)
	}
	p.bar.SetCurrent(int64(steps * now.Done))
}

// oneLine is for tasks and steps, which hold the names of users' files and tensors.
func oneLine(text string) string {
	return strings.TrimRight(strings.ReplaceAll(reports.Message(text, false), "\n", " "), " ")
}

func (p *progress) dropBar() {
	if p.bar != nil {
		p.bar.Abort(true)
	}
}

// close takes the bar off the screen.
func (p *progress) close() {
	if p.bars != nil {
		p.dropBar()
		p.bars.Wait()
	}
}
