//go:build linux

// Package programs runs and times other programs for the benchmarks. Any failure is fatal.
package programs

import (
	"cmp"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Usage is what a run of a program took. Peak is resident memory, in bytes.
type Usage struct {
	Seconds float64
	Peak    int64
}

// Run logs a program's time and returns all that it printed. Preload is its LD_PRELOAD.
func Run(preload, program string, args ...string) ([]byte, Usage) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "LD_PRELOAD="+preload)
	start := time.Now()
	text, err := cmd.CombinedOutput()
	if err != nil {
		log.Fatalf("%s: %v\n%s", cmd, err, text[max(0, len(text)-2000):])
	}
	usage := Usage{time.Since(start).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10}
	log.Printf("%6.1f s, %6.1f s of CPU: %s", usage.Seconds, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), cmd)
	return text, usage
}

// Check ends the benchmark on an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// shapes are the flags of bench/random for each model of random weights.
var shapes = map[string][]string{
	"wide": {},
	// Two layers of Qwen2.5 1.5B.
	"other":   {"-layers=2", "-width=1536", "-hidden=8960", "-heads=12", "-kv-heads=2", "-vocabulary=151936"},
	"experts": {"-width=1024", "-hidden=1024", "-heads=16", "-experts=16"},
}

var hubModels = map[string]string{"gpt2": "hf:openai-community/gpt2", "smollm2": "hf:HuggingFaceTB/SmolLM2-135M-Instruct"}

// WriteModel writes a workload's model as an f16 GGUF. Any other name is a model's own.
func WriteModel(qeval, name, path string) {
	if flags, ok := shapes[name]; ok {
		Run("", "go", append([]string{"run", "qeval/bench/random", "-output", path}, flags...)...)
		return
	}
	args := []string{"quantize", "--format", "preset:f16", "--output", path}
	if name != "built-in" {
		args = append(args, cmp.Or(hubModels[name], name))
	}
	Run("", qeval, args...)
}
