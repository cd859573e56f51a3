//go:build hub

package eval

import "testing"

func TestRealModelsMatchTheHarnessAndTransformers(t *testing.T) {
	for _, name := range []string{"openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"} {
		t.Run(name, func(t *testing.T) { checkAgainstHarness(t, name, "hf:"+name, 0.05) })
	}
}
