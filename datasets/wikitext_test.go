package datasets

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// serveWikiText stands in for the hub, with an archive of these files.
func serveWikiText(t *testing.T, files map[string]string) {
	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	for name, content := range files {
		w, err := zipper.Create("wikitext-2-raw/" + name)
		must(t, err)
		_, err = w.Write([]byte(content))
		must(t, err)
	}
	must(t, zipper.Close())
	commit := strings.Repeat("a", 40)
	answers := map[string]string{
		"/api/datasets/ggml-org/ci/revision/main": fmt.Sprintf(`{"sha": %q}`, commit),
		"/api/datasets/ggml-org/ci/tree/" + commit: fmt.Sprintf(
			`[{"type": "file", "path": "wikitext-2-raw-v1.zip", "lfs": {"oid": "%x", "size": %d}}]`,
			sha256.Sum256(archive.Bytes()), archive.Len()),
		"/datasets/ggml-org/ci/resolve/" + commit + "/wikitext-2-raw-v1.zip": archive.String(),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := answers[r.URL.Path]; ok {
			fmt.Fprint(w, answer)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HOME": t.TempDir(), "HF_HUB_CACHE": t.TempDir(), "HF_HUB_OFFLINE": "0", "HF_TOKEN": "",
	} {
		t.Setenv(name, value)
	}
}

func TestWikiTextIsCheckedByHash(t *testing.T) {
	const content = " = A stand-in = \n"
	serveWikiText(t, map[string]string{"wiki.test.raw": content})
	_, err := Load(t.Context(), []string{"wikitext2"}, nil)
	wantError(t, err, "not the published 173c87a5")

	defer func() { wikiTextSplits["wikitext2"] = wikiTextTest }()
	wikiTextSplits["wikitext2"] = wikiTextSplit{"wiki.test.raw", fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
	if got, err := Load(t.Context(), []string{"wikitext2"}, nil); got != (Text{Name: "wiki.test.raw", Content: content}) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func loadLocalWikiText(t *testing.T, file string) Text {
	dir := os.Getenv("QEVAL_WIKITEXT")
	if dir == "" {
		t.Skip("QEVAL_WIKITEXT names no folder")
	}
	text, err := Load(t.Context(), []string{filepath.Join(dir, file)}, nil)
	must(t, err)
	return text
}

func TestPublishedWikiTextPassesTheCheck(t *testing.T) {
	test, valid := loadLocalWikiText(t, "wiki.test.raw"), loadLocalWikiText(t, "wiki.valid.raw")
	serveWikiText(t, map[string]string{test.Name: test.Content, valid.Name: valid.Content})
	for source, want := range map[string]Text{"wikitext2": test, "wikitext2:valid": valid} {
		if got, err := Load(t.Context(), []string{source}, nil); got != want {
			t.Errorf("%s is not %s: %v", source, want.Name, err)
		}
	}
}
