package eval_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"qeval/eval"
)

const hubToken = "hf_madeUpForTests"

// privateHub serves a fixture as hf:owner/name to the holder of hubToken, and returns the cache's folder.
func privateHub(t *testing.T, edit func(config string) string) (server *httptest.Server, cache string) {
	files, listing := fstest.MapFS{}, []map[string]any{}
	for _, name := range []string{"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"} {
		data, err := os.ReadFile(path.Join(tiny("mistral").Model, name))
		if err != nil {
			t.Fatal(err)
		}
		if name == "config.json" {
			data = []byte(edit(string(data)))
		}
		files[name] = &fstest.MapFile{Data: data}
		large := map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(data)), "size": len(data)}
		listing = append(listing, map[string]any{"type": "file", "path": name, "lfs": large})
	}
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+hubToken:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/revision/"):
			fmt.Fprintf(w, `{"sha": %q}`, strings.Repeat("a", 40))
		case strings.Contains(r.URL.Path, "/tree/"):
			_ = json.NewEncoder(w).Encode(listing)
		default:
			http.ServeFileFS(w, r, files, path.Base(r.URL.Path))
		}
	}))
	t.Cleanup(server.Close)
	cache = path.Join(t.TempDir(), "my cache")
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": cache, "HF_TOKEN": hubToken, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0",
	} {
		t.Setenv(name, value)
	}
	return server, cache
}

func TestHubModelScoresAsItsFolderAndLeavesNoToken(t *testing.T) {
	server, cache := privateHub(t, strings.Clone)
	config := tiny("mistral", "q4_0")
	want := sweep(t, config, eval.Options{}).Rows[0].KLD.Value

	config.Model = "hf:owner/name"
	var shown []string
	for range 2 { // the second time, from the cache's links alone
		results := sweep(t, config, steps(eval.Options{}, &shown))
		if got := results.Rows[0].KLD.Value; got != want {
			t.Errorf("the divergence is %v, and from the folder %v", got, want)
		}
		shown = append(shown, asJSON(t, results))
		server.Close()
	}
	stored, _ := fs.Glob(os.DirFS(cache), "*/*/*")
	for _, name := range stored {
		data, _ := fs.ReadFile(os.DirFS(cache), name) // a folder is empty
		shown = append(shown, string(data))
	}
	if len(stored) == 0 || strings.Contains(strings.Join(shown, ""), hubToken) {
		t.Errorf("the token is in the results, the progress or %v", stored)
	}
}

func TestUnknownArchitectureIsRefusedBeforeItsWeightsArrive(t *testing.T) {
	_, cache := privateHub(t, strings.NewReplacer(`"mistral"`, `"mamba"`).Replace)
	config := eval.Config{Model: "hf:owner/name", Formats: []string{"q8_0"}}
	_, err := eval.Sweep(t.Context(), config, eval.Options{})
	if weights, _ := fs.Glob(os.DirFS(cache), "*/snapshots/*/*.safetensors"); weights != nil || !strings.Contains(fmt.Sprint(err), `unknown architecture "mamba"`) {
		t.Errorf("got %v, after downloading %v", err, weights)
	}
	measureTensors(t, config, eval.Options{})
}
