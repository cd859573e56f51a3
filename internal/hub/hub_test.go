package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestModelLandsInTheStandardCache(t *testing.T) {
	m := newHub(t, modelFiles(), nil)
	var last string
	dir := must(Fetch(t.Context(), testModel, func(file string, done, total int64) { last = fmt.Sprint(file, done, total) }, nil))
	root := filepath.Join(os.Getenv("HF_HOME"), "hub", "models--owner--name")
	wantEqual(t, []string{dir, last}, filepath.Join(root, "snapshots", testCommit), wholeWeights+"10000 10000")
	wantEqual(t, namesIn(dir), "LICENSE", "README.md", "config.json", wholeWeights, "tokenizer.json")
	// The blob's name is what git hash-object prints.
	wantEqual(t, []string{filepath.ToSlash(must(os.Readlink(filepath.Join(dir, "config.json")))), string(must(os.ReadFile(filepath.Join(root, "refs", "main"))))},
		"../../blobs/0967ef424bce6791893e9a57bb952f80fd536e93", testCommit)
	before := m.count("")
	must(Fetch(t.Context(), testModel+"@"+testCommit, nil, nil))
	if m.count("") != before {
		t.Error("a cached commit was asked about")
	}
}

func TestShardsAndSingleFiles(t *testing.T) {
	m := newHub(t, map[string]string{
		shardIndex: `{"weight_map":{"x":"a.safetensors","y":"b.safetensors"}}`, "a.safetensors": "a", "b.safetensors": "b", "consolidated.safetensors": "ab",
		"q 4#/m-00001-of-00002.gguf": "1", "q 4#/m-00002-of-00002.gguf": "2", "n-00001-of-00002.gguf": "3",
	}, nil)
	wantEqual(t, namesIn(must(Fetch(t.Context(), testModel, nil, nil))), "a.safetensors", "b.safetensors", shardIndex)
	shard := must(Fetch(t.Context(), testModel+"@refs/pr/1/q 4#/m-00002-of-00002.gguf", nil, nil))
	wantEqual(t, namesIn(filepath.Dir(shard)), "m-00001-of-00002.gguf", "m-00002-of-00002.gguf")
	wantFetchError(t, testModel+"/n-00001-of-00002.gguf", `"n-00002-of-00002.gguf" is missing`)
	wantFetchError(t, testModel+"/typo.gguf", "hf:owner/name/q 4#/m-00001-of-00002.gguf")
	path := must(FetchDataset(t.Context(), testModel+"/a.safetensors", nil))
	if !strings.Contains(path, "datasets--owner--name") || m.count("/datasets/owner/name/resolve/"+testCommit+"/a.safetensors") != 1 {
		t.Errorf("%s did not come from a dataset", path)
	}
}

func TestUnusableRepositories(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"name one file:\n  hf:owner/name/a.gguf": {"a.gguf": "", "config.json": ""},
		"PyTorch pickle":                         {"pytorch_model.bin": ""},
		`"../x", which is outside`:               {"../x": "", wholeWeights: ""},
		`"/x", which is outside`:                 {"/x": ""},
		`"..\\x", which is outside`:              {`..\x`: ""},
		`shard "../x" is missing`:                {shardIndex: `{"weight_map":{"w":"../x"}}`},
	} {
		newHub(t, files, nil)
		wantFetchError(t, testModel, want)
	}
}

func TestStatusesSayWhatToDo(t *testing.T) {
	for _, c := range []struct {
		status               int
		header, value, token string
		want                 string
		requests             int
	}{
		{401, "", "", "", "or set HF_TOKEN", 1},
		{401, "", "", testToken, "renew HF_TOKEN", 1},
		{403, "X-Error-Code", "GatedRepo", testToken, "accept its terms", 1},
		{403, "", "", testToken, "ask for it", 1},
		{404, "", "", "", "check the spelling", 1},
		{404, "X-Error-Code", "RevisionNotFound", "", "no such revision", 1},
		{429, "", "", "", "rate limit", maxAttempts},
		{429, "RateLimit", `"api";r=0;t=200`, "", "try again in 3m20s", 1},
		{503, "Retry-After", "120", "", "try again in 2m0s", 1},
		{500, "", "", "", "tried 6 times", maxAttempts},
		{200, "", "", testToken, "names no commit", 1},
	} {
		m := newHub(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set(c.header, c.value)
			http.Error(w, r.Header.Get("Authorization"), c.status)
			return true
		})
		t.Setenv("HF_TOKEN", c.token)
		if wantFetchError(t, testModel, c.want); m.count("") != c.requests {
			t.Errorf("%d: made %d requests, want %d", c.status, m.count(""), c.requests)
		}
	}
}

func TestPausesDoubleUnlessTheHubAsksForMore(t *testing.T) {
	firstPause = time.Second
	synctest.Test(t, func(t *testing.T) {
		var times []string
		start, asked := time.Now(), []string{"", "", "30", "1"}
		must(0, new(client).retry(t.Context(), func() (bool, error) {
			if times = append(times, time.Since(start).String()); len(times) > len(asked) {
				return false, nil
			}
			return false, passingError{errors.New("busy"), requestedPause(asked[len(times)-1], "")}
		}))
		wantEqual(t, times, "0s", "1s", "3s", "33s", "41s")
	})
}

func TestBrokenDownloadResumes(t *testing.T) {
	attempt := 0
	m := newHub(t, modelFiles(), func(w http.ResponseWriter, r *http.Request) bool {
		if !isWeights(r) {
			return false
		}
		switch attempt++; attempt {
		case 1, 3: // the second time it ignores the range, and stalls
			w.Header().Set("Content-Length", "10000")
			fmt.Fprint(w, testWeights[:1000*attempt])
			if w.(http.Flusher).Flush(); attempt == 3 {
				<-r.Context().Done()
			}
		case 2:
			w.WriteHeader(http.StatusBadGateway)
		}
		return attempt <= 3
	})
	c := newClient(must(readEnvironment()))
	c.downloadTimeout = time.Second
	f := fetcher{spec: must(parseSpec(models, testModel)), client: c, cache: testCache(), progress: func(string, int64, int64) {}}
	must(f.run(t.Context()))
	wantWeights(t)
	wantEqual(t, m.headers(wholeWeights, "Range"), "", "bytes=1000-", "bytes=1000-", "bytes=3000-")
}

func TestEarlierRunIsContinuedAndChecked(t *testing.T) {
	for left, want := range map[string][]string{
		testWeights[:70]: {"bytes=70-"}, "rubbish": {"bytes=7-", ""}, testWeights: nil, testWeights + "more": {""},
	} {
		m := newHub(t, modelFiles(), nil)
		must(0, save(testCache().path("blobs", weightsHash()+".incomplete"), []byte(left)))
		wantWeights(t)
		wantEqual(t, m.headers(wholeWeights, "Range"), want...)
	}
}

func TestWrongBytesAreNotKept(t *testing.T) {
	for _, served := range []string{"x" + testWeights[1:], testWeights + "x"} {
		newHub(t, map[string]string{wholeWeights: testWeights}, func(w http.ResponseWriter, r *http.Request) bool {
			if isWeights(r) {
				fmt.Fprint(w, served)
			}
			return isWeights(r)
		})
		wantFetchError(t, testModel, "does not match")
		wantEqual(t, namesIn(testCache().path("blobs", "")))
	}
}

func TestCachedModelNeedsNoNetwork(t *testing.T) {
	m := newHub(t, modelFiles(), nil)
	wantWeights(t)
	m.Close()
	wantWeights(t)
	// As an older Python client leaves it.
	must(0, errors.Join(os.RemoveAll(testCache().path("trees", "")), os.Remove(testCache().snapshotPath(testCommit, "README.md"))))
	wantWeights(t)
	wantFetchError(t, "hf:owner/other", "cannot reach")
}

func TestOfflineModeAsksNothing(t *testing.T) {
	m := newHub(t, modelFiles(), nil)
	wantWeights(t)
	before := m.count("")
	t.Setenv("HF_HUB_OFFLINE", "yes")
	wantWeights(t)
	must(0, os.Remove(testCache().path("blobs", weightsHash())))
	wantFetchError(t, testModel, wholeWeights+" is not in the cache")
	wantFetchError(t, "hf:owner/other", "HF_HUB_OFFLINE")
	if m.count("") != before {
		t.Error("the hub was asked")
	}
}

func TestTokenGoesToTheHubAlone(t *testing.T) {
	storage := newServer(t, modelFiles(), nil) // the same host, on another port
	m := newHub(t, modelFiles(), func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case !isWeights(r):
			return false
		case r.URL.RawQuery == "":
			http.Redirect(w, r, r.URL.Path+"?moved", http.StatusTemporaryRedirect)
		default:
			http.Redirect(w, r, storage.URL+r.URL.Path+"?signature="+testToken[3:], http.StatusFound)
		}
		return true
	})
	must(0, save(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte(testToken+"\r\n")))
	wantWeights(t)
	wantEqual(t, m.headers(wholeWeights, "Authorization"), "Bearer "+testToken, "Bearer "+testToken)
	wantEqual(t, storage.headers("", "Authorization"), "")

	storage.Close()
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	if _, err := Fetch(t.Context(), testModel, nil, nil); err == nil || strings.Contains(err.Error(), "signature") {
		t.Errorf("got the error %v, want one without the signed address", err)
	}
}

func TestFetchesShareADownload(t *testing.T) {
	m := newHub(t, modelFiles(), nil)
	unlock := must(testCache().lock(t.Context(), weightsHash()))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := Fetch(ctx, testModel, nil, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v while another held the lock", err)
	}
	unlock()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { must(Fetch(t.Context(), testModel, nil, nil)) })
	}
	if all.Wait(); m.count(wholeWeights) != 1 {
		t.Errorf("downloaded %d times", m.count(wholeWeights))
	}
}

func TestCacheVariablesInRisingOrder(t *testing.T) {
	clearEnvironment(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, c := range [][3]string{
		{"HF_HOME", "", ".cache/huggingface/hub"}, {"XDG_CACHE_HOME", "~/x", "x/huggingface/hub"},
		{"HF_HOME", "$HOME/h", "h/hub"}, {"HUGGINGFACE_HUB_CACHE", "~/old", "old"}, {"HF_HUB_CACHE", "~/new", "new"},
	} {
		t.Setenv(c[0], c[1])
		wantEqual(t, []string{must(readEnvironment()).cache}, filepath.Join(home, c[2]))
	}
}

func TestSpecs(t *testing.T) {
	for text, want := range map[string]spec{
		"hf://a/b.c/":        {models, "a/b.c", "main", ""},
		"hf:a/b@v1/d/e.gguf": {models, "a/b", "v1", "d/e.gguf"},
		"hf:a/b@x%2Fy":       {models, "a/b", "x/y", ""},
		"hf:gpt2":            {}, "hf:../b": {}, "hf:a/b@": {}, "hf:a/b@..": {}, "hf:a/b/../c": {}, "hf:a--b/c": {},
	} {
		if got, err := parseSpec(models, text); got != want || (err != nil) != (want == spec{}) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func FuzzPathsStayInside(f *testing.F) {
	f.Add("hf:a/b@c/d-00001-of-00001.gguf", `[{"type":"file","path":"d-00001-of-00001.gguf","size":1,"lfs":{"oid":"0"}}]`)
	f.Add("hf:a/b", `[{"type":"file","path":"../m.safetensors"}]`)
	f.Fuzz(func(t *testing.T, text, page string) {
		s, err := parseSpec(models, text)
		files := listing{}
		if err != nil || files.addPage([]byte(page)) != nil {
			return
		}
		_ = selectFiles(s, files, func(name string, _ bool) (string, error) {
			if !filepath.IsLocal(name) || !filepath.IsLocal(s.revision) {
				t.Errorf("%q at %q leaves the folder", name, s.revision)
			}
			return "", nil
		})
	})
}
