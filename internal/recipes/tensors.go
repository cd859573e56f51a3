package recipes

import (
	"regexp"
	"slices"
	"strings"

	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// A role is a set of the parts that a tensor can play in a model.
type role int

const (
	// embedding is a table that is only looked up. A tied one has the role of head.
	embedding role = 1 << iota
	head
	query
	key
	value
	attentionOutput
	gate
	up
	down
	other

	anyRole = other<<1 - 1
)

// roleMarks gives a tensor the role of the first mark that its name holds.
var roleMarks = []struct {
	mark string
	role role
}{
	{tensorname.Embedding, embedding},
	{"attn_q.weight", query},
	{"attn_k.weight", key},
	{"attn_v.weight", value},
	{"attn_qkv.weight", value},
	{"attn_kv_b.weight", value},
	{"attn_output.weight", attentionOutput},
	{"ffn_gate", gate},
	{"ffn_up", up},
	{"ffn_down", down},
}

func roleOf(name string, tied bool) role {
	if name == tensorname.Head || tied && name == tensorname.Embedding {
		return head
	}
	for _, m := range roleMarks {
		if strings.Contains(name, m.mark) {
			return m.role
		}
	}
	return other
}

// keptMarks are found in the names of the matrices that llama.cpp computes with only as floats.
var keptMarks = []string{
	"_norm.weight", "ffn_gate_inp.weight", // norms and the expert router
	"position_embd", "token_types.weight", "attn_rel_b.weight", // positions
	"altup", "laurel", "per_layer_model_proj", // Gemma 3n
	"ssm_conv1d", "shortconv.conv.weight", // convolutions
	".patch_embd", ".patch_merger", ".rel_pos", "sam.pos_embd", "sam.neck.", "sam.net_", // vision
}

// keptMixers matches RWKV's small matrices, which are kept too.
var keptMixers = regexp.MustCompile(`time_mix_(first|[wva][012]|g[12]|decay_w[12]|lerp_fused)\.weight`)

// indexTypes are the element types of tables of indices, which are not weights whatever their names.
var indexTypes = []string{"i8", "i16", "i32", "i64"}

// quantizable says whether any recipe may change a tensor.
func quantizable(t weights.Tensor) bool {
	kept := slices.ContainsFunc(keptMarks, func(mark string) bool { return strings.Contains(t.Name, mark) })
	return t.Shape().Rows > 1 && strings.HasSuffix(t.Name, "weight") &&
		!kept && !keptMixers.MatchString(t.Name) && !slices.Contains(indexTypes, t.Codec().Info().Name)
}
