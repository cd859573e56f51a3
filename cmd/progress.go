package cmd

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"qeval/eval"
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

func newProgress(out io.Writer) *progress {
	p := &progress{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.bars = mpb.New(mpb.WithOutput(out), mpb.WithWidth(22))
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
	p.status.Store(status)

	if p.bars == nil {
		if time.Since(p.logged) > logEvery {
			p.logged = time.Now()
			fmt.Fprintln(p.out, now.Task, status)
		}
		return
	}
	if fresh {
		p.dropBar()
		p.bar = p.bars.AddBar(0, mpb.PrependDecorators(decor.Name(now.Task)),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.status.Load().(string) })))
		p.bar.SetTotal(steps, false)
	}
	p.bar.SetCurrent(int64(steps * now.Done))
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
