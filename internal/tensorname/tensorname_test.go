package tensorname

import "testing"

func TestNames(t *testing.T) {
	for _, want := range []struct {
		name, kind   string
		layer, block int
	}{
		{BlockPrefix(3) + "attn_q.weight", "attn_q", 3, 3},
		{"blk.10.attn_q.bias", "attn_q.bias", 10, 10},
		{"blk.1.ffn_up.7.weight", "ffn_up.7", 1, 1},
		{"v.blk.2.ffn_up.weight", "ffn_up", 2, 2},
		{"model.layers.3.mlp.up_proj.weight", "mlp.up_proj", 3, -1},
		{"0.conv", "conv", 0, -1},
		{"mm.0.weight", "mm.0", -1, -1},
		{"blk.-1.ffn_up.weight", "blk.-1.ffn_up", -1, -1},
		{"blk.99999999.ffn_up", "blk.99999999.ffn_up", -1, -1},
		{Embedding, "token_embd", -1, -1},
		{"", "", -1, -1},
	} {
		if kind, layer := Place(want.name); kind != want.kind || layer != want.layer || Block(want.name) != want.block {
			t.Errorf("got %q, layer %d and block %d, want %+v", kind, layer, Block(want.name), want)
		}
	}
}
