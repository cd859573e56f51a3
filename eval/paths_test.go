package eval_test

import (
	"reflect"
	"slices"
	"testing"

	"qeval/eval"
	"qeval/kernels"
)

// A cluster or a CI matrix mixes CPUs with and without AVX-512, and its shards must still merge into one result.
func TestAVX512GivesTheRowsOfAVX2(t *testing.T) {
	if !slices.Contains(kernels.Paths(), kernels.AVX512) {
		t.Skip("this CPU has no AVX-512")
	}
	defer kernels.Use(kernels.Active())
	rounded := small("q4_k", "preset:iq2_xxs", "int4:g64", "bitnet_planes")
	rounded.Activations = "int8"
	for _, config := range []eval.Config{rounded, withFeedback(tiny("gpt2", "q4_0")), withFeedback(tiny("mixtral", "q5_1"))} {
		kernels.Use(kernels.AVX2)
		want := sweep(t, config, eval.Options{})
		kernels.Use(kernels.AVX512)
		for i, got := range sweep(t, config, eval.Options{}).Rows {
			if !reflect.DeepEqual(got, want.Rows[i]) || got.KLD == nil {
				t.Errorf("%s: %+v, and on AVX2 %+v", got.Name, got, want.Rows[i])
			}
		}
	}
}
