package model

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qeval/internal/atomicfile"
	"qeval/internal/weights"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func fixture(name string) string { return filepath.Join("testdata", name) }

// eachFixture runs a subtest on each model that tools/make_model_fixtures.py made.
func eachFixture(t *testing.T, test func(t *testing.T, name string)) {
	configs, _ := filepath.Glob(filepath.Join(fixture("*"), configFile))
	if len(configs) == 0 {
		t.Fatal("no fixtures")
	}
	for _, config := range configs {
		name := filepath.Base(filepath.Dir(config))
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

func mustOpen(t testing.TB, spec string) *Model {
	t.Helper()
	m, err := Open(t.Context(), spec, nil)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func mustConfig(t testing.TB, m *Model, context int) Config {
	t.Helper()
	config, err := m.Config(context)
	must(t, err)
	return config
}

type prompt struct {
	Text   string
	Tokens []int32
}

func readPrompt(t testing.TB, name string) (p prompt) {
	data, err := os.ReadFile(filepath.Join(fixture(name), "expected.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &p))
	return p
}

// writeGGUF writes a model's tensors as they are stored, and returns the file's path.
func writeGGUF(t testing.TB, m *Model) string {
	t.Helper()
	metadata, err := m.GGUFMetadata()
	must(t, err)
	var headers []weights.Header
	for _, tensor := range m.Tensors {
		headers = append(headers, weights.Header{Name: tensor.Name, Dims: tensor.Dims, Codec: tensor.Codec()})
	}
	path := filepath.Join(t.TempDir(), "model.gguf")
	must(t, atomicfile.Write(path, func(w io.Writer) error {
		return weights.WriteGGUF(w, metadata, headers, func(i int, w io.Writer) error {
			_, err := m.Tensors[i].WriteTo(w)
			return err
		})
	}))
	return path
}

// edited copies a fixture. The keys of a JSON object replace those of its config.json,
// and the value "omit" removes one.
func edited(t testing.TB, name, changes string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "my model")
	must(t, os.CopyFS(folder, os.DirFS(fixture(name))))
	path := filepath.Join(folder, configFile)
	config, err := readConfig(path)
	must(t, err)
	must(t, json.Unmarshal([]byte(changes), &config))
	maps.DeleteFunc(config, func(_ string, value any) bool { return value == "omit" })
	data, err := json.Marshal(config)
	must(t, err)
	must(t, os.WriteFile(path, data, 0o644))
	return folder
}
