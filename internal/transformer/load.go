package transformer

import (
	"context"
	"strings"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/kernels"
)

// A Layer is one block's weights, packed for the product. Loading another block
// into it reuses its memory. The zero value is ready to load.
type Layer struct {
	index int

	attentionNorm, queryNorm, keyNorm, postAttentionNorm norm
	query, key, value, output                            linear

	networkNorm, postNetworkNorm norm
	router                       linear
	// networks has one entry in a dense model, and otherwise one for each expert.
	networks []network
}

// A network has no gate in some architectures.
type network struct{ gate, up, down linear }

// A norm with no weight leaves its input alone.
type norm struct{ weight, bias []float32 }

// Load reads block index of a model. It asks for each tensor once.
func (t *Transformer) Load(ctx context.Context, layer *Layer, tensors Tensors, index int) error {
	return t.load(ctx, layer, tensors, index, (*loader).attention, (*loader).network)
}

func (t *Transformer) load(ctx context.Context, layer *Layer, tensors Tensors, index int, halves ...func(*loader, *Layer)) error {
	l := loader{ctx: ctx, t: t, tensors: tensors, prefix: tensorname.BlockPrefix(index)}
	layer.index = index
	for _, half := range halves {
		half(&l, layer)
	}
	return l.err
}

func (l *loader) attention(layer *Layer) {
	t := l.t
	layer.attentionNorm, layer.postAttentionNorm = l.norm("attn_norm"), l.norm("post_attention_norm")
	layer.queryNorm, layer.keyNorm = l.norm("attn_q_norm"), l.norm("attn_k_norm")
	queries, keys := t.Heads*t.HeadSize, t.KVHeads*t.HeadSize
	if fused := l.projection("attn_qkv"); fused.matrix != nil {
		l.pack(&layer.query, fused.rows(0, queries))
		l.pack(&layer.key, fused.rows(queries, keys))
		l.pack(&layer.value, fused.rows(queries+keys, keys))
	} else {
		l.pack(&layer.query, l.projection("attn_q"))
		l.pack(&layer.key, l.projection("attn_k"))
		l.pack(&layer.value, l.projection("attn_v"))
	}
	l.pack(&layer.output, l.projection("attn_output"))
}

func (l *loader) network(layer *Layer) {
	t := l.t
	layer.networkNorm, layer.postNetworkNorm = l.norm("ffn_norm"), l.norm("post_ffw_norm")
	layer.networks = kernels.Resize(layer.networks, max(1, t.Experts))
	suffix := ""
	if t.Experts > 0 {
		suffix = "_exps"
		// A slight error here would send a token to other experts.
		router := l.projection("ffn_gate_inp")
		router.float32, router.int8Block = true, 0
		l.pack(&layer.router, router)
	}
	gate, up, down := l.projection("ffn_gate"+suffix), l.projection("ffn_up"+suffix), l.projection("ffn_down"+suffix)
	if l.err == nil && gate.matrix == nil && up.matrix.Shape().Rows == 2*t.Hidden {
		gate, up = up.rows(0, t.Hidden), up.rows(t.Hidden, t.Hidden)
	}
	for e := range layer.networks {
		l.pack(&layer.networks[e].gate, gate.rows(e*t.Hidden, t.Hidden))
		l.pack(&layer.networks[e].up, up.rows(e*t.Hidden, t.Hidden))
		l.pack(&layer.networks[e].down, down.rows(e*t.Width, t.Width))
	}
}

// A loader keeps its first error, and gives nothing after it.
type loader struct {
	ctx     context.Context
	t       *Transformer
	tensors Tensors
	prefix  string
	err     error
}

func (l *loader) matrix(name string) (m codecs.Matrix) {
	if l.err == nil {
		m, l.err = l.tensors(l.prefix + name)
	}
	if l.err != nil {
		return nil
	}
	return m
}

func (l *loader) vector(name string) []float32 {
	if m := l.matrix(name); m != nil {
		return codecs.ReadAll(m)
	}
	return nil
}

func (l *loader) norm(name string) norm {
	return norm{l.vector(name + ".weight"), l.vector(name + ".bias")}
}

// A projection is a matrix and all that decides how it is applied. The matrix is nil if the model lacks it.
type projection struct {
	name      string
	matrix    codecs.Matrix
	bias      []float32
	float32   bool
	int8Block int
}

func (l *loader) projection(name string) projection {
	name += ".weight"
	p := projection{name: l.prefix + name, matrix: l.matrix(name), float32: l.t.options.Float32}
	if p.matrix != nil {
		p.bias = l.vector(strings.TrimSuffix(name, "weight") + "bias")
		if l.t.options.Int8Block != nil {
			p.int8Block = l.t.options.Int8Block(p.name)
		}
	}
	return p
}

func (p projection) rows(first, count int) projection {
	if p.matrix != nil {
		p.matrix = codecs.Rows(p.matrix, first, count)
	}
	if p.bias != nil {
		p.bias = p.bias[first:][:count]
	}
	return p
}

func (l *loader) pack(dst *linear, p projection) {
	if l.err == nil {
		l.t.pack(dst, p, nil)
		l.err = l.ctx.Err()
	}
}
