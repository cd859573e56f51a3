// Command random writes a Llama of random weights as an f16 GGUF, to time shapes
// that no small real model has. The defaults are four layers of Llama 3.2 1B.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"

	"qeval/codecs"
	"qeval/internal/atomicfile"
	"qeval/internal/model"
	"qeval/internal/weights"
	"qeval/kernels"
)

var (
	tokenizer  = flag.String("tokenizer", "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "take the tokenizer from this `model`")
	output     = flag.String("output", "random.gguf", "the `file` to write")
	layers     = flag.Int("layers", 4, "blocks")
	width      = flag.Int("width", 2048, "width of the hidden state")
	hidden     = flag.Int("hidden", 8192, "width of the feed-forward network")
	heads      = flag.Int("heads", 32, "query heads")
	kvHeads    = flag.Int("kv-heads", 8, "key and value heads")
	experts    = flag.Int("experts", 0, "experts, of which two are used")
	vocabulary = flag.Int("vocabulary", 49152, "tokens, at least the tokenizer's")
	untied     = flag.Bool("untied", false, "give the head its own weights")
)

func main() {
	flag.Parse()
	if err := write(); err != nil {
		log.Fatal(err)
	}
}

func write() error {
	source, err := model.Open(context.Background(), *tokenizer, nil)
	if err != nil {
		return err
	}
	defer source.Close()
	if source.TokenizerError != nil {
		return source.TokenizerError
	}
	metadata, err := source.Tokenizer.Metadata(*vocabulary)
	if err != nil {
		return err
	}
	for key, value := range map[string]int{
		"context_length": 8192, "block_count": *layers, "embedding_length": *width, "feed_forward_length": *hidden,
		"attention.head_count": *heads, "attention.head_count_kv": *kvHeads, "rope.dimension_count": *width / *heads,
		"vocab_size": *vocabulary, "expert_count": *experts, "expert_used_count": min(2, *experts),
	} {
		if value > 0 {
			metadata["llama."+key] = uint32(value)
		}
	}
	metadata["general.architecture"], metadata["general.name"], metadata["general.file_type"] = "llama", "random", uint32(1)
	metadata["llama.rope.freq_base"], metadata["llama.attention.layer_norm_rms_epsilon"] = float32(500000), float32(1e-5)

	all := headers()
	random := rand.New(rand.NewPCG(1, 1))
	// Each row is a stretch of one pool, which is far quicker than a draw for each weight.
	pool := make([]float32, 1<<22)
	for i := range pool {
		pool[i] = 0.02 * float32(random.NormFloat64())
	}
	halves := make([]byte, 2*len(pool))
	kernels.F32ToF16(halves, pool)
	return atomicfile.Write(*output, func(w io.Writer) error {
		return weights.WriteGGUF(w, metadata, all, func(i int, w io.Writer) (err error) {
			dims := all[i].Dims
			cols, rows := dims[len(dims)-1], 1
			if len(dims) == 1 {
				_, err = w.Write(slices.Repeat([]byte{0, 0, 0x80, 0x3f}, cols))
				return err
			}
			for _, n := range dims[:len(dims)-1] {
				rows *= n
			}
			for ; rows > 0 && err == nil; rows-- {
				_, err = w.Write(halves[2*random.IntN(len(pool)-cols):][:2*cols])
			}
			return err
		})
	})
}

func headers() (all []weights.Header) {
	add := func(name string, dims ...int) {
		codec := codecs.F16
		if len(dims) == 1 {
			codec = codecs.F32
		}
		all = append(all, weights.Header{Name: name + ".weight", Dims: dims, Codec: codec})
	}
	add("token_embd", *vocabulary, *width)
	add("output_norm", *width)
	if *untied {
		add("output", *vocabulary, *width)
	}
	keys := *width / *heads * *kvHeads
	for layer := range *layers {
		block := fmt.Sprintf("blk.%d.", layer)
		add(block+"attn_norm", *width)
		add(block+"attn_q", *width, *width)
		add(block+"attn_k", keys, *width)
		add(block+"attn_v", keys, *width)
		add(block+"attn_output", *width, *width)
		add(block+"ffn_norm", *width)
		suffix, outer := "", []int(nil)
		if *experts > 0 {
			suffix, outer = "_exps", []int{*experts}
			add(block+"ffn_gate_inp", *experts, *width)
		}
		add(block+"ffn_gate"+suffix, slices.Concat(outer, []int{*hidden, *width})...)
		add(block+"ffn_up"+suffix, slices.Concat(outer, []int{*hidden, *width})...)
		add(block+"ffn_down"+suffix, slices.Concat(outer, []int{*width, *hidden})...)
	}
	return all
}
