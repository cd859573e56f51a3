package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
)

const (
	maxAnswerBytes = 32 << 20
	maxPages       = 100 // of 1000 entries each
)

// A listing is the files of a commit, by path.
type listing map[string]entry

// An entry has the form that Python's client keeps in the cache.
type entry struct {
	Size    int64  `json:"size"`
	GitHash string `json:"blob_id"`
	SHA256  string `json:"lfs_sha256,omitempty"` // only of a large file
	LFSSize int64  `json:"lfs_size,omitempty"`
	XetHash string `json:"xet_hash,omitempty"`
}

var (
	sha1Pattern   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// Only the query is followed: a mirror's links may name the hub that it copies.
	nextPagePattern = regexp.MustCompile(`<[^>?]*\?([^>\s]*)>\s*;\s*rel="?next`)
)

// blob is the hash that checks a file, and names it in the cache.
func (e entry) blob() string { return cmp.Or(e.SHA256, e.GitHash) }

func (e entry) hasHash() bool {
	return sha256Pattern.MatchString(e.SHA256) || e.SHA256 == "" && sha1Pattern.MatchString(e.GitHash)
}

func (l listing) has(name string) bool {
	_, ok := l[name]
	return ok
}

func (l listing) hasAllHashes() bool {
	for _, e := range l {
		if !e.hasHash() {
			return false
		}
	}
	return true
}

func (l listing) check() error {
	for name, e := range l {
		if !staysInside(name) {
			return fmt.Errorf("the repository's listing names %q, which is outside its folder", name)
		}
		if e.Size < 0 {
			return fmt.Errorf("the repository's listing gives %q a negative size", name)
		}
	}
	return nil
}

// addPage takes in one answer of the hub's tree API.
func (l listing) addPage(page []byte) error {
	var items []struct {
		Type, Path, OID, XetHash string
		Size                     int64
		LFS                      struct {
			OID  string
			Size int64
		}
	}
	if err := json.Unmarshal(page, &items); err != nil {
		return fmt.Errorf("the answer is not a listing of files; check HF_ENDPOINT and any proxy: %w", err)
	}
	for _, item := range items {
		if item.Type == "file" {
			l[item.Path] = entry{cmp.Or(item.LFS.Size, item.Size), item.OID, item.LFS.OID, item.LFS.Size, item.XetHash}
		}
	}
	return l.check()
}

// resolve returns the commit that a revision stands for.
func (c *client) resolve(ctx context.Context, s spec) (string, error) {
	if sha1Pattern.MatchString(s.revision) {
		return s.revision, nil
	}
	answer, _, err := c.ask(ctx, s, "revision/"+url.PathEscape(s.revision))
	if err != nil {
		return "", err
	}
	var info struct{ SHA string }
	if json.Unmarshal(answer, &info) != nil || !sha1Pattern.MatchString(info.SHA) {
		return "", fmt.Errorf("the answer of %s names no commit; check HF_ENDPOINT and any proxy", c.endpoint.Host)
	}
	return info.SHA, nil
}

func (c *client) list(ctx context.Context, s spec, commit string) (listing, error) {
	files, query := listing{}, "recursive=true"
	for range maxPages {
		page, header, err := c.ask(ctx, s, "tree/"+commit+"?"+query)
		if err != nil {
			return nil, err
		}
		if err := files.addPage(page); err != nil {
			return nil, err
		}
		next := nextPagePattern.FindStringSubmatch(header.Get("Link"))
		if next == nil {
			return files, nil
		}
		query = next[1]
	}
	return nil, fmt.Errorf("the repository's listing is longer than the limit of %d pages", maxPages)
}

// ask puts a question about a repository to the hub's API.
func (c *client) ask(ctx context.Context, s spec, question string) (answer []byte, header http.Header, err error) {
	path := fmt.Sprintf("/api/%s/%s/%s", s.kind, s.repository, question)
	err = c.retry(ctx, func() (bool, error) {
		return false, c.get(ctx, path, 0, c.askTimeout, func(response *http.Response) (err error) {
			header = response.Header
			if answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1)); len(answer) > maxAnswerBytes {
				return fmt.Errorf("the hub's answer is longer than the limit of %d MiB", maxAnswerBytes>>20)
			}
			return err
		})
	})
	return answer, header, err
}
