package transformer

import (
	"errors"
	"reflect"
	"testing"
)

func TestTwoHalvesAreABlock(t *testing.T) {
	for _, name := range []string{"gpt2", "llama", "phi3", "gemma3", "qwen3-moe"} {
		m, tokens := open(t, name), make([]int32, 150)
		for i := range tokens {
			tokens[i] = int32(i * 7 % 200)
		}
		config, sequences := must(m.Config(len(tokens))), []Sequence{whole(tokens), whole(tokens[40:])}
		blocks := New(config, Options{})
		attention, network := Halves(config, Options{})
		got := must(blocks.Embed(stored(m), sequences))
		must(blocks.Run(t.Context(), stored(m), sequences, func(layer int, want *State) {
			for _, half := range []*Half{attention, network} {
				if err := errors.Join(half.Load(t.Context(), stored(m), layer), half.Apply(t.Context(), got)); err != nil {
					t.Fatal(err)
				}
			}
			if !reflect.DeepEqual(got.Hidden, want.Hidden) {
				t.Errorf("%s differs after layer %d", name, layer)
			}
		}))
	}
}
