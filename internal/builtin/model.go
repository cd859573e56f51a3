// Package builtin holds the model and the texts that qeval uses when it is given none.
package builtin

import _ "embed"

// Model is a small Llama-style model as an f16 GGUF. tools/train_builtin.py made it.
//
//go:embed model.gguf
var Model []byte
