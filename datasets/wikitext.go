package datasets

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"fmt"

	"qeval/internal/hub"
	"qeval/internal/textfile"
)

// wikiTextArchive is the copy of WikiText-2 that llama.cpp's users download.
const wikiTextArchive = "hf:ggml-org/ci/wikitext-2-raw-v1.zip"

type wikiTextSplit struct{ file, sha256 string }

var wikiTextSplits = map[string]wikiTextSplit{
	"wikitext2":       wikiTextTest,
	"wikitext2:test":  wikiTextTest,
	"wikitext2:valid": {"wiki.valid.raw", "4cd0f6876d07a413aa911261ff6d363c72d757d47f0fdd6015702014c89cb9c7"},
}

var wikiTextTest = wikiTextSplit{"wiki.test.raw", "173c87a53759e0201f33e0ccf978e510c2042d7f2cb78229d9a50d79b9e7dd08"}

// loadWikiText names the text as its file, so that results agree with those from a local copy.
func loadWikiText(ctx context.Context, source string) (Text, error) {
	split, ok := wikiTextSplits[source]
	if !ok {
		return Text{}, fmt.Errorf("unknown text %q; use wikitext2 or wikitext2:valid", source)
	}
	path, err := hub.FetchDataset(ctx, wikiTextArchive, nil)
	if err != nil {
		return Text{}, fmt.Errorf("getting %s: %w", source, err)
	}
	content, err := split.read(path)
	if err != nil {
		return Text{}, fmt.Errorf("getting %s from %s: %w", source, path, err)
	}
	return Text{Name: split.file, Content: content}, nil
}

func (s wikiTextSplit) read(path string) (string, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	file, err := archive.Open("wikitext-2-raw/" + s.file)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := textfile.ReadAll(file)
	if err != nil {
		return "", err
	}
	if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(content))); sum != s.sha256 {
		return "", fmt.Errorf("%s has SHA-256 %s, not the published %s", s.file, sum, s.sha256)
	}
	return content, nil
}
