// Package model opens a language model from any source as a GGUF would hold it:
// GGUF's metadata, tensor names and row order.
package model

// Config is all that the forward pass needs besides tensors. Which tensors a block has
// (biases, fused projections, a gate, further norms) decides the rest of its structure.
type Config struct {
	Vocabulary, Width        int
	Heads, KVHeads, HeadSize int
	// Hidden is the width inside the feed-forward network, or inside one expert.
	Hidden int
	// Layers has one entry for each block.
	Layers []Layer

	// CentredNorm selects LayerNorm over RMSNorm.
	CentredNorm bool
	NormEpsilon float32
	Activation  Activation
	// EmbeddingScale multiplies token embeddings, and AttentionScale the attention scores.
	EmbeddingScale, AttentionScale float32

	// Experts is 0 for a dense model. A token goes to the ExpertsUsed likeliest ones, weighted
	// by the router's softmax, which NormalizeExperts rescales to sum to 1 over those.
	Experts, ExpertsUsed int
	NormalizeExperts     bool
}

// Activation is the feed-forward network's nonlinearity.
type Activation int

// GELU is the tanh approximation.
const (
	SiLU Activation = iota
	GELU
)

// Layer holds the settings that may differ between blocks.
type Layer struct {
	// Window is how many positions a query sees, its own included; 0 means all.
	Window int
	Rope   Rope
}

// Rope rotates the first 2*len(Frequencies) values of each query and key head.
type Rope struct {
	// Frequencies are radians for each position, with any scaling applied; nil for no rotation.
	Frequencies []float32
	// Neighbours pairs values 2i and 2i+1; otherwise i pairs with i+len(Frequencies).
	Neighbours bool
	// Magnitude multiplies the sines and cosines.
	Magnitude float32
}
