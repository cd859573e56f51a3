package codectest

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"

	"qeval/codecs"
	"qeval/kernels"
)

// faulty is int4 with something done after each call.
type faulty struct {
	codecs.Rounder
	info        func(*codecs.Info)
	afterEncode func(dst []byte, in codecs.Input)
	afterDecode func(dst []float32, src []byte, firstRow int)
	afterRound  func(values []float32)
}

func (c faulty) Info() codecs.Info {
	info := c.Rounder.Info()
	if c.info != nil {
		c.info(&info)
	}
	return info
}

func (c faulty) Encode(dst []byte, in codecs.Input) error {
	err := c.Rounder.Encode(dst, in)
	if c.afterEncode != nil {
		c.afterEncode(dst, in)
	}
	return err
}

func (c faulty) Decode(dst []float32, src []byte, shape codecs.Shape, firstRow int) {
	if c.Rounder.Decode(dst, src, shape, firstRow); c.afterDecode != nil {
		c.afterDecode(dst, src, firstRow)
	}
}

func (c faulty) Round(row []byte, column int, values, importance []float32) {
	if c.Rounder.Round(row, column, values, importance); c.afterRound != nil {
		c.afterRound(values)
	}
}

// complaints stands in for a test that is meant to fail.
type complaints struct {
	testing.TB
	mutex sync.Mutex
	text  string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.text += fmt.Sprintf(format+"\n", args...)
}

func (c *complaints) Fatalf(format string, args ...any) {
	c.Errorf(format, args...)
	runtime.Goexit()
}

func TestEachFaultIsCaught(t *testing.T) {
	flipIf := func(when func(codecs.Input) bool) func([]byte, codecs.Input) {
		return func(dst []byte, in codecs.Input) {
			if when(in) {
				dst[0] ^= 1
			}
		}
	}
	faults := map[string]faulty{
		"zeros: the squared error": {afterDecode: func(dst []float32, _ []byte, _ int) { dst[0] += 1e-3 }},
		"error is NaN":             {afterDecode: func(dst []float32, _ []byte, _ int) { dst[0] = float32(math.NaN()) }},
		"decoding from row":        {afterDecode: func(dst []float32, _ []byte, firstRow int) { dst[0] += float32(firstRow) }},
		"Decode panics":            {afterDecode: func(_ []float32, src []byte, _ int) { _ = 1 / (0xff - src[len(src)-1]) }},
		"changed its input":        {afterEncode: func(_ []byte, in codecs.Input) { in.Values[0] /= 2 }},
		"threads":                  {afterEncode: flipIf(func(in codecs.Input) bool { return in.Threads > 1 })},
		"RowWise is set":           {afterEncode: flipIf(func(in codecs.Input) bool { return in.Rows == 1 })},
		"UsesImportance is true":   {info: func(info *codecs.Info) { info.UsesImportance = true }},
		"Fallback":                 {info: func(info *codecs.Info) { info.Fallback = "nothing" }},
		"after Round":              {afterRound: func(values []float32) { values[0] = math.Nextafter32(values[0], 9) }},
		"erases them": {afterEncode: func(dst []byte, in codecs.Input) {
			if in.Importance != nil && in.Importance[0] == 0 {
				clear(dst)
			}
		}},
	}
	if len(kernels.Paths()) > 1 {
		faults["the bytes are the same: false"] = faulty{afterEncode: flipIf(func(codecs.Input) bool { return kernels.Active() == kernels.Plain })}
	}
	sound, _ := codecs.Lookup("int4")
	for want, c := range faults {
		c.Rounder = sound.(codecs.Rounder)
		heard := &complaints{TB: t}
		for _, check := range checks {
			var running sync.WaitGroup
			running.Go(func() { check.run(subject{heard, c, testShape(c)}) })
			running.Wait()
		}
		if !strings.Contains(heard.text, want) {
			t.Errorf("no complaint has %q:\n%s", want, heard.text)
		}
	}
}
