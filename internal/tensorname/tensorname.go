// Package tensorname knows how GGUF names a model's tensors.
package tensorname

import (
	"strconv"
	"strings"
)

// The matrices at the two ends of a model. One whose head is tied has only Embedding.
const (
	Embedding = "token_embd.weight"
	Head      = "output.weight"
)

// blocks is the module that holds the transformer blocks.
const blocks = "blk"

// BlockPrefix is what the names of one block's tensors start with.
func BlockPrefix(layer int) string { return blocks + "." + strconv.Itoa(layer) + "." }

// Block is the index of the transformer block that a tensor belongs to, or -1.
func Block(name string) int {
	if module, layer, _ := cut(name); module == blocks {
		return layer
	}
	return -1
}

// Place splits blk.3.attn_q.weight into attn_q and 3. It also takes the names of other files, such
// as model.layers.3.mlp.up_proj.weight. Outside the layers, layer is -1.
func Place(name string) (kind string, layer int) {
	_, layer, kind = cut(strings.TrimSuffix(name, ".weight"))
	return kind, layer
}

// cut finds the first part of a name, bar its last, that is a number, and returns the part before it
// and all after it. With no number, rest is the whole name.
func cut(name string) (module string, layer int, rest string) {
	for part, rest, _ := strings.Cut(name, "."); rest != ""; part, rest, _ = strings.Cut(rest, ".") {
		if number, err := strconv.ParseUint(part, 10, 20); err == nil {
			return module, int(number), rest
		}
		module = part
	}
	return "", -1, name
}
