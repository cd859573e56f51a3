package recipes

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// A shape describes a model for planning. Its matrices have the real columns, but only a few rows.
type shape struct {
	architecture                    string
	layers, width, kvHeads, experts int
	tied, fused                     bool
	// attentionEvery above 1 makes a hybrid, whose other layers lack attention.
	attentionEvery int
	// more names further matrices of each block.
	more []string
}

const testRows = 3

func (s shape) set() *weights.Set {
	architecture, width := cmp.Or(s.architecture, "llama"), cmp.Or(s.width, 256)
	set := &weights.Set{Metadata: weights.Metadata{"general.architecture": architecture}}
	for key, value := range map[string]any{
		"block_count": uint32(s.layers), "context_length": uint32(512), "vocab_size": uint32(testRows),
		"embedding_length": uint32(width), "feed_forward_length": uint32(512),
		"attention.head_count": uint32(8), "attention.head_count_kv": uint32(cmp.Or(s.kvHeads, 8)),
		"attention.layer_norm_rms_epsilon": float32(1e-5), "attention.layer_norm_epsilon": float32(1e-5),
		"expert_count": uint32(s.experts), "expert_used_count": uint32(min(s.experts, 2)),
	} {
		set.Metadata[architecture+"."+key] = value
	}
	add := func(name string, dims ...int) {
		size := codecs.Shape{Rows: 1, Cols: 1}
		for _, dim := range dims {
			size = codecs.Shape{Rows: size.Len(), Cols: dim}
		}
		set.Tensors = append(set.Tensors, weights.Tensor{Name: name, Dims: dims, Matrix: noise{size}})
	}
	add(tensorname.Embedding, testRows, width)
	add("position_embd.weight", testRows, width)
	add("output_norm.weight", width)
	if !s.tied {
		add(tensorname.Head, testRows, width)
	}
	for layer := range s.layers {
		name := func(kind string) string { return fmt.Sprintf("blk.%d.%s.weight", layer, kind) }
		kinds := []string{"attn_q", "attn_k", "attn_v", "attn_output"}
		if s.fused {
			kinds = []string{"attn_qkv", "attn_output"}
		}
		if layer%cmp.Or(s.attentionEvery, 1) != 0 {
			kinds = nil
		}
		for _, kind := range append(kinds, s.more...) {
			add(name(kind), testRows, width)
		}
		add(name("ffn_norm"), width)
		if s.experts == 0 {
			add(name("ffn_gate"), testRows, width)
			add(name("ffn_up"), testRows, width)
			add(name("ffn_down"), testRows, 512)
			continue
		}
		add(name("ffn_gate_inp"), s.experts, width)
		add(name("ffn_gate_exps"), s.experts, testRows, width)
		add(name("ffn_up_exps"), s.experts, testRows, width)
		add(name("ffn_down_exps"), s.experts, testRows, 512)
	}
	return set
}

// noise is a matrix of Gaussian values, each row seeded by its number, and larger than the last.
type noise struct{ size codecs.Shape }

func (n noise) Shape() codecs.Shape { return n.size }

func (n noise) ReadRows(dst []float32, firstRow int) {
	for row := range len(dst) / n.size.Cols {
		random := rand.New(rand.NewPCG(uint64(firstRow+row), 1))
		for i := range n.size.Cols {
			dst[row*n.size.Cols+i] = float32(random.NormFloat64()) * float32(1+firstRow+row) / 64
		}
	}
}

func planOf(format string, set *weights.Set, hasImportance bool) (Plan, error) {
	recipe, err := Parse(format)
	if err != nil {
		return Plan{}, err
	}
	return recipe.Plan(set, hasImportance)
}

func mustPlan(t *testing.T, format string, set *weights.Set) Plan {
	t.Helper()
	plan, err := planOf(format, set, true)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func typesOf(plan Plan) map[string]string {
	types := map[string]string{}
	for _, c := range plan.Choices {
		types[c.Source.Name] = c.Codec.Info().Name
	}
	return types
}
