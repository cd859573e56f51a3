package cmd

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"codeberg.org/sbinet/npyio"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"gonum.org/v1/gonum/mat"

	"qeval/eval"
)

// The stand-in model's vocabulary is that of the fixtures' tokenizer, and every codec's block divides its width.
const standInVocabulary, standInWidth, standInContext, standInChunks = 272, 256, 16, 2

// standIns are the contents of the small files that take the place of those that the manual names.
type standIns struct{ model, imatrix, results, logits, array, text, calibration, tasks []byte }

func newStandIns(t *testing.T) *standIns {
	t.Chdir(t.TempDir())
	writeStandInModel("folder")
	config := eval.Config{Model: "model", Formats: eval.DefaultFormats(), Context: standInContext, Chunks: standInChunks, CalibrationChunks: 1}
	must(eval.Quantize(t.Context(), eval.QuantizeConfig{Config: eval.Config{Model: "folder"}, Format: "preset:f16", Output: "model"}, eval.Options{}))
	must(eval.Calibrate(t.Context(), config, "imatrix", eval.Options{}))
	own := func(path string) []byte { return must(os.ReadFile(filepath.Join(repository, path))) }
	return &standIns{
		model: must(os.ReadFile("model")), imatrix: must(os.ReadFile("imatrix")),
		results: must(json.Marshal(must(eval.Sweep(t.Context(), config, eval.Options{})))),
		logits:  array(standInChunks*standInContext, standInVocabulary), array: array(4, standInWidth),
		text: own("internal/builtin/evaluation.txt")[:2000], calibration: own("LICENSE"), tasks: own("eval/testdata/tasks/questions.jsonl"),
	}
}

func noise[T float32 | float64](count int) []T {
	random, values := rand.New(rand.NewPCG(1, uint64(count))), make([]T, count)
	for i := range values {
		values[i] = T(0.05 * random.NormFloat64())
	}
	return values
}

func array(rows, cols int) []byte {
	var file strings.Builder
	must(0, npyio.Write(&file, mat.NewDense(rows, cols, noise[float64](rows*cols))))
	return []byte(file.String())
}

// writeStandInModel writes a Llama of one layer, which is a tenth of the built-in model's work.
func writeStandInModel(folder string) {
	const width = standInWidth
	header, data := map[string]any{}, []byte(nil)
	add := func(name string, shape ...int) {
		start := len(data)
		data = must(binary.Append(data, binary.LittleEndian, noise[float32](slices.Concat(shape, []int{1})[1]*shape[0])))
		header["model."+name+".weight"] = map[string]any{"dtype": "F32", "shape": shape, "data_offsets": []int{start, len(data)}}
	}
	add("embed_tokens", standInVocabulary, width)
	for _, name := range []string{"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"} {
		add(name, width)
	}
	for _, name := range []string{"self_attn.q", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"} {
		add("layers.0."+name+"_proj", width, width)
	}
	add("layers.0.self_attn.k_proj", 32, width)
	add("layers.0.self_attn.v_proj", 32, width)
	text := must(json.Marshal(header))
	provide(folder+"/model.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data))
	provide(folder+"/config.json", fmt.Appendf(nil, `{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu",
		"vocab_size": %d, "hidden_size": %d, "intermediate_size": %[2]d, "num_hidden_layers": 1, "num_attention_heads": 8,
		"num_key_value_heads": 1, "max_position_embeddings": 256, "rms_norm_eps": 1e-5, "rope_theta": 10000, "tie_word_embeddings": true}`,
		standInVocabulary, width))
	for _, name := range []string{"/tokenizer.json", "/tokenizer_config.json"} {
		provide(folder+name, must(os.ReadFile(repository+"/internal/model/testdata/llama"+name)))
	}
}

// provide writes a file unless an earlier command has. It returns its name, which is none on the hub.
func provide(path string, content []byte) string {
	path = strings.NewReplacer(":", "-", "*", "1", "wikitext2", "wiki").Replace(path)
	if _, err := os.Stat(path); err != nil {
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, 0o666)))
	}
	return path
}

// provideNamedInFormats writes the files that the examples name inside a format.
func provideNamedInFormats() {
	provide("mix.txt", []byte("q4_k_m\n"))
	provide("exponents.json", []byte(`{"kernel": -14}`))
}

var placeholder = regexp.MustCompile(`^\[?[A-Z]+\]?$`)

// run does a command's work on the stand-ins, and at their scale.
func (s *standIns) run(cmd *cobra.Command, args []string, run func([]string) error) error {
	provideNamedInFormats()
	flags := cmd.Flags()
	replace := func(name string, values ...string) {
		flag := flags.Lookup(name)
		if flag == nil {
			return
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			must(0, list.Replace(values))
		} else {
			must(0, flag.Value.Set(values[0]))
		}
	}
	formats, _ := flags.GetStringSlice("formats")
	if slices.ContainsFunc(formats, placeholder.MatchString) {
		replace("formats", "q4_k")
	}
	if err := checkFormats(cmd); err != nil {
		return err
	}
	switch {
	case cmd.Name() == "bench":
		// Its timings take as long at any size.
		return nil
	case cmd.Name() == "tune" || slices.Contains(formats, "all") || slices.Contains(formats, "presets"):
		replace("formats", "q2_k", "q4_k", "q8_0")
	}
	for name, value := range map[string]int{"context": standInContext, "chunks": standInChunks, "calibration-chunks": 1, "task-items": 1} {
		if name != "task-items" || flags.Changed("tasks") {
			replace(name, fmt.Sprint(value))
		}
	}
	for name, content := range map[string][]byte{"text": s.text, "calibration": s.calibration, "tasks": s.tasks} {
		if paths, _ := flags.GetStringArray(name); flags.Changed(name) {
			for i := range paths {
				paths[i] = provide(paths[i], content)
			}
			replace(name, paths...)
		}
	}
	if path, _ := flags.GetString("imatrix"); path != "" {
		provide(path, s.imatrix)
		replace("calibration-chunks", "0")
	}
	if flags.Changed("shape") {
		replace("shape", "256x64")
	} else if len(args) == 0 && (strings.Contains(cmd.Use, "[MODEL]") || strings.Contains(cmd.Use, "[PATH]")) {
		args = []string{"model.gguf"}
	}
	for i, arg := range args {
		if cmd.ValidArgs == nil && cmd.ValidArgsFunction == nil {
			path, options, _ := strings.Cut(arg, ",")
			args[i] = strings.TrimSuffix(s.argument(cmd.Name(), path)+","+options, ",")
		}
	}
	return run(args)
}

func (s *standIns) argument(command, path string) string {
	switch extension := filepath.Ext(path); {
	case extension == ".json":
		return provide(path, s.results)
	case command == "compare" && (extension == ".npy" || extension == ".kld"):
		return provide(path, s.logits)
	case extension == ".npy":
		return provide(path, s.array)
	case command == "export":
		return filepath.Dir(provide(path+"/kernel.npy", s.array))
	}
	return provide(path, s.model)
}
