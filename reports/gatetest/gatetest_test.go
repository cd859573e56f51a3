package gatetest_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"qeval/codecs"
	"qeval/eval"
	"qeval/reports/gatetest"
)

// mine is a codec whose encoder the test can break.
type mine struct{ codecs.Codec }

func (m *mine) Info() codecs.Info {
	info := m.Codec.Info()
	info.Name = "mine"
	return info
}

var codec = new(mine)

func become(name string) {
	var err error
	if codec.Codec, err = codecs.Lookup(name); err != nil {
		panic(err)
	}
}

func init() {
	become("pow2:int8:round")
	codecs.Register(codec)
}

type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Errorf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }

func TestTruncatingInPlaceOfRoundingFails(t *testing.T) {
	baseline := filepath.Join(t.TempDir(), "baseline.json")
	config := eval.Config{Kind: eval.KindSweep, Formats: []string{"mine"}, Chunks: 16, Context: 64}
	become("pow2:int8:round")
	t.Setenv("QEVAL_UPDATE", "1")
	gatetest.Run(t, baseline, config)
	t.Setenv("QEVAL_UPDATE", "")
	gatetest.Run(t, baseline, config)

	become("pow2:int8")
	broken := &recorder{TB: t}
	if gatetest.Run(broken, baseline, config); !regexp.MustCompile(`mine .* FAIL`).MatchString(broken.failure) {
		t.Errorf("the gate let it through: %q", broken.failure)
	}
	t.Log(broken.failure)
}
