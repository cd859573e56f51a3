package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	testCommit = "0123456789abcdef0123456789abcdef01234567"
	testToken  = "hf_madeUpForTests"
	testModel  = "hf:owner/name"
)

var testWeights = strings.Repeat("0123456789", 1000)

func modelFiles() map[string]string {
	return map[string]string{
		"config.json": "{}\n", "tokenizer.json": "[]", "README.md": "card", "LICENSE": "", wholeWeights: testWeights,
		"pytorch_model.bin": "pickle", "onnx/config.json": "other", "consolidated.safetensors": "twice",
	}
}

// An interceptor answers a request in the mock's place, or returns false.
type interceptor func(w http.ResponseWriter, r *http.Request) bool

// A mockHub serves one repository, two entries to a page.
type mockHub struct {
	*httptest.Server
	files    map[string]string
	mutex    sync.Mutex
	requests []*http.Request
}

func newServer(t *testing.T, files map[string]string, intercept interceptor) *mockHub {
	m := &mockHub{files: files}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.requests = append(m.requests, r)
		if intercept == nil || !intercept(w, r) {
			m.serve(w, r)
		}
	}))
	t.Cleanup(m.Close)
	return m
}

// newHub also points the environment at the mock, and at an empty cache.
func newHub(t *testing.T, files map[string]string, intercept interceptor) *mockHub {
	m := newServer(t, files, intercept)
	clearEnvironment(t)
	t.Setenv("HF_ENDPOINT", m.URL+"/")
	t.Setenv("HF_HOME", t.TempDir())
	firstPause = time.Millisecond
	return m
}

func clearEnvironment(t *testing.T) {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		if slices.ContainsFunc([]string{"HF_", "HUGGING", "TRANSFORMERS_", "XDG_"}, func(p string) bool { return strings.HasPrefix(name, p) }) {
			t.Setenv(name, "")
		}
	}
}

func (m *mockHub) serve(w http.ResponseWriter, r *http.Request) {
	_, name, _ := strings.Cut(r.URL.Path, "/resolve/"+testCommit+"/")
	content, isFile := m.files[name]
	switch {
	case isFile:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	case strings.Contains(r.URL.Path, "/owner/name/revision/"):
		fmt.Fprintf(w, `{"sha":%q}`, testCommit)
	case strings.HasSuffix(r.URL.Path, "/owner/name/tree/"+testCommit):
		first, _ := strconv.Atoi(r.FormValue("cursor"))
		names := slices.Sorted(maps.Keys(m.files))[first:]
		if len(names) > 2 {
			names = names[:2]
			w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%d>; rel="next"`, m.URL, r.URL.Path, first+2))
		}
		page := []map[string]any{{"type": "directory", "path": "onnx"}}
		for _, name := range names {
			content := m.files[name]
			item := map[string]any{"type": "file", "path": name, "size": len(content),
				"oid": fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))}
			if content == testWeights {
				item["lfs"] = map[string]any{"oid": weightsHash(), "size": len(content)}
			}
			page = append(page, item)
		}
		must(0, json.NewEncoder(w).Encode(page))
	default:
		http.NotFound(w, r)
	}
}

// headers returns one header of each request so far whose path ends with suffix.
func (m *mockHub) headers(suffix, name string) (values []string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, r := range m.requests {
		if strings.HasSuffix(r.URL.Path, suffix) {
			values = append(values, r.Header.Get(name))
		}
	}
	return values
}

func (m *mockHub) count(suffix string) int { return len(m.headers(suffix, "")) }

func weightsHash() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(testWeights))) }

func isWeights(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, wholeWeights) }

func testCache() cache {
	return newCache(must(readEnvironment()).cache, must(parseSpec(models, testModel)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantFetchError(t *testing.T, spec, part string) {
	t.Helper()
	if _, err := Fetch(t.Context(), spec, nil, nil); err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), testToken) {
		t.Errorf("got the error %v, want one with %q and no token", err, part)
	}
}

func wantWeights(t *testing.T) {
	t.Helper()
	dir, err := Fetch(t.Context(), testModel, nil, nil)
	if err != nil || string(must(fs.ReadFile(os.DirFS(dir), wholeWeights))) != testWeights {
		t.Fatalf("the weights are wrong, with the error %v", err)
	}
}

func wantEqual(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func namesIn(dir string) []string { return must(fs.Glob(os.DirFS(dir), "*")) }
