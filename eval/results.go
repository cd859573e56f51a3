package eval

import (
	"qeval/metrics"
)

// Schema is the version of the results file that this build writes. Fields may be added
// within a schema; none changes its name or meaning, and every older schema stays readable.
const Schema = 1

// Kind names the command that made some results.
type Kind string

// The kinds of results.
const (
	KindSweep   Kind = "sweep"
	KindCompare Kind = "compare"
	KindTensors Kind = "tensors"
	KindBench   Kind = "bench"
)

// Config is all that decides a run's results, and so is enough to run it again.
// A zero field means the default.
type Config struct {
	Kind Kind `json:"kind"`
	// Model is the reference: a GGUF file, a folder or hf:OWNER/NAME. For tensors it is any PATH.
	Model      string   `json:"model,omitempty"`
	Formats    []string `json:"formats,omitempty"`
	Candidates []string `json:"candidates,omitempty"`
	// Text and Calibration each list the sources of one text: paths, "-" or "wikitext2".
	Text              []string `json:"text,omitempty"`
	Calibration       []string `json:"calibration,omitempty"`
	Imatrix           string   `json:"imatrix,omitempty"`
	Chunks            int      `json:"chunks,omitempty"`
	CalibrationChunks int      `json:"calibration_chunks,omitempty"`
	Context           int      `json:"context,omitempty"`
	Protocol          string   `json:"protocol,omitempty"`
	Activations       string   `json:"activations,omitempty"`
	Rounding          string   `json:"rounding,omitempty"`
	ParseSpecial      bool     `json:"parse_special,omitempty"`
	// Tasks are paths, and TaskItems limits each to its first items.
	Tasks     []string `json:"tasks,omitempty"`
	TaskItems int      `json:"task_items,omitempty"`
	// Speed adds kernel speeds to a sweep.
	Speed bool `json:"speed,omitempty"`
	// Shape is bench's matrix, as ROWSxCOLUMNS.
	Shape string `json:"shape,omitempty"`
}

// Results is the results file; docs/results.md describes it.
type Results struct {
	Schema int  `json:"schema"`
	Kind   Kind `json:"kind"`
	Provenance
	// Joined lists the other runs whose rows were merged into these.
	Joined      []Provenance `json:"joined,omitempty"`
	Reference   Reference    `json:"reference,omitzero"`
	Text        Text         `json:"text,omitzero"`
	Calibration Text         `json:"calibration,omitzero"`
	Activations string       `json:"activations,omitempty"`
	Rounding    string       `json:"rounding,omitempty"`
	// NoiseFloor is the divergence of our kernels from float32 on one window.
	NoiseFloor *float64 `json:"noise_floor,omitempty"`
	// Shard is nil for a whole run.
	Shard *Shard `json:"shard,omitempty"`
	// Notes are sentences that every report prints.
	Notes []string `json:"notes,omitempty"`
	Rows  []Row    `json:"rows"`
}

// Provenance says how a run was made.
type Provenance struct {
	Version string `json:"version"`
	// Command is the command line, without the flags that cannot change results.
	Command []string `json:"command,omitempty"`
	Machine Machine  `json:"machine"`
	Config  Config   `json:"config"`
}

// Machine is the computer of a run.
type Machine struct {
	CPU            string `json:"cpu"`
	InstructionSet string `json:"instruction_set"`
	// Bandwidth is the measured read speed of memory, in bytes a second.
	Bandwidth float64 `json:"bandwidth,omitempty"`
}

// Reference is the model, or the set of tensors, that rows are measured against.
type Reference struct {
	Name         string `json:"name"`
	Architecture string `json:"architecture,omitempty"`
	Hash         string `json:"hash,omitempty"`
	Parameters   int64  `json:"parameters,omitempty"`
	Bytes        int64  `json:"bytes,omitempty"`
	// BitsPerWeight is of the blocks' matrices.
	BitsPerWeight float64 `json:"bits_per_weight,omitempty"`
	// Format is how the weights are stored, and Quantized says that this already loses precision.
	Format     string            `json:"format,omitempty"`
	Quantized  bool              `json:"quantized,omitempty"`
	Perplexity *metrics.Estimate `json:"perplexity,omitempty"`
	Windows    *metrics.Sums     `json:"window_sums,omitempty"`
	Tasks      []TaskScore       `json:"tasks,omitempty"`
}

// Text is the evaluation or calibration data. An importance matrix has only Name and Hash.
type Text struct {
	Name     string `json:"name"`
	Protocol string `json:"protocol,omitempty"`
	Context  int    `json:"context,omitempty"`
	Windows  int    `json:"windows,omitempty"`
	// Tokens counts those that were scored, in all windows.
	Tokens int `json:"tokens,omitempty"`
	// Hash is of the windows' tokens.
	Hash string `json:"hash,omitempty"`
	// DroppedBytes counts the bytes that the vocabulary lacks.
	DroppedBytes int `json:"dropped_bytes,omitempty"`
}

// Shard says which part of a run some results are.
type Shard struct {
	// Index counts from 1.
	Index int `json:"index"`
	Count int `json:"count"`
	// Rows names the rows of all the parts, in the order of the whole run.
	Rows []string `json:"rows"`
}

// Row is one format or candidate. What was not measured is nil or left out.
type Row struct {
	Name   string `json:"name"`
	Family string `json:"family,omitempty"`
	// Error says why the row failed. Such a row keeps only its name and sizes.
	Error string `json:"error,omitempty"`
	Size
	// RMSE is over the weights that the row stores anew.
	RMSE *float64 `json:"rmse,omitempty"`
	// Weights holds the other errors over the same weights.
	Weights *metrics.WeightError `json:"weight_error,omitempty"`
	// ChangedWeights counts those weights, and ChangedBits is what each takes.
	ChangedWeights int64   `json:"changed_weights,omitempty"`
	ChangedBits    float64 `json:"changed_bits_per_weight,omitempty"`
	metrics.Scores
	Marks
	Tensors []TensorError `json:"tensors,omitempty"`
	// Layers is the error of each layer's output, as a share of the reference's norm.
	Layers []float64    `json:"layer_errors,omitempty"`
	Worst  []WorstToken `json:"worst_tokens,omitempty"`
	Tasks  []TaskScore  `json:"tasks,omitempty"`
	Speeds
	// Notes are remarks that every report prints after the row's name.
	Notes []string `json:"notes,omitempty"`
}

// Size is what a row takes to store.
type Size struct {
	// BitsPerWeight is of the blocks' matrices, and TotalBitsPerWeight of all tensors.
	BitsPerWeight      float64 `json:"bits_per_weight,omitempty"`
	TotalBitsPerWeight float64 `json:"total_bits_per_weight,omitempty"`
	// Bytes is of all tensors, and FileBytes of the whole file.
	Bytes     int64 `json:"bytes,omitempty"`
	FileBytes int64 `json:"file_bytes,omitempty"`
	// DeclaredBits says that the size was stated by the user, not counted.
	DeclaredBits bool `json:"declared_bits,omitempty"`
	// Fallback is the share of weights that another codec stores, as the block does not divide their rows.
	Fallback float64 `json:"fallback,omitempty"`
	// Embedding and Head name the codecs of those tensors.
	Embedding string `json:"embedding,omitempty"`
	Head      string `json:"head,omitempty"`
}

// Marks place a row among the others. Results.Rank sets them.
type Marks struct {
	// Pareto says that no other row is both as small and as good, and better in one.
	Pareto bool `json:"pareto,omitempty"`
	// TiedWith names the neighbours in the ranking by divergence that the data cannot tell from this row.
	TiedWith []string `json:"tied_with,omitempty"`
	// NearNoiseFloor says that the divergence is within ten times the noise floor.
	NearNoiseFloor bool `json:"near_noise_floor,omitempty"`
}

// TensorError is how far one stored tensor is from the reference's.
type TensorError struct {
	Name  string `json:"name"`
	Codec string `json:"codec"`
	// BitsPerWeight is what the tensor takes in that codec.
	BitsPerWeight float64 `json:"bits_per_weight,omitempty"`
	metrics.WeightError
}

// Speeds are in weights a second, on the fastest path and in cache.
type Speeds struct {
	Encode     *metrics.Estimate `json:"encode,omitempty"`
	Dequantize *metrics.Estimate `json:"dequantize,omitempty"`
	Matvec     *metrics.Estimate `json:"matvec,omitempty"`
	MatvecInt8 *metrics.Estimate `json:"matvec_int8,omitempty"`
	// Measurements has every timing, the slower paths' too.
	Measurements []Measurement `json:"measurements,omitempty"`
}

// Measurement is the speed of one kernel, in weights a second.
type Measurement struct {
	// Operation is encode, dequantize, matvec or matvec_int8.
	Operation string `json:"operation"`
	// Path is the instruction set, or "go".
	Path    string `json:"path"`
	InCache bool   `json:"in_cache"`
	Shape   string `json:"shape,omitempty"`
	Threads int    `json:"threads,omitempty"`
	// Speed is metrics.Median of Samples.
	Speed   metrics.Estimate `json:"speed"`
	Samples []float64        `json:"samples"`
	// BandwidthShare is the packed bytes read a second, over Machine.Bandwidth.
	BandwidthShare float64 `json:"bandwidth_share,omitempty"`
}

// newResults starts the results of a run. Call Rank once the rows are in.
func newResults(config Config) *Results {
	return &Results{
		Schema:     Schema,
		Kind:       config.Kind,
		Provenance: Provenance{Version: Version(), Machine: thisMachine(), Config: config},
		Rows:       []Row{},
	}
}

// Runs returns how each of the runs in the results was made.
func (r *Results) Runs() []Provenance {
	return append([]Provenance{r.Provenance}, r.Joined...)
}

// Row returns the row of that name, or nil.
func (r *Results) Row(name string) *Row {
	for i := range r.Rows {
		if r.Rows[i].Name == name {
			return &r.Rows[i]
		}
	}
	return nil
}

// fail turns the row into a failed one.
func (r *Row) fail(err error) {
	*r = Row{Name: r.Name, Family: r.Family, Size: r.Size, Error: err.Error()}
}
