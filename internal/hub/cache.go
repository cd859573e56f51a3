package hub

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"

	"qeval/internal/atomicfile"
)

// A cache is one repository's part of the Hugging Face cache:
//
//	ROOT/NAME/blobs/HASH             a file's contents
//	ROOT/NAME/snapshots/COMMIT/PATH  a link to its blob
//	ROOT/NAME/refs/REVISION          the commit of a branch or tag
//	ROOT/NAME/trees/COMMIT.json      the listing
//	ROOT/.locks/NAME/HASH.lock       held while a blob is written
type cache struct{ root, name string }

func newCache(root string, s spec) cache {
	return cache{root, string(s.kind) + "--" + strings.ReplaceAll(s.repository, "/", "--")}
}

func (c cache) path(folder, name string) string { return filepath.Join(c.root, c.name, folder, name) }

func (c cache) snapshotPath(commit, name string) string { return c.path("snapshots", commit+"/"+name) }

func (c cache) has(commit, name string, e entry) bool {
	return hasSize(c.snapshotPath(commit, name), e.Size)
}

func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == size
}

// commit returns what a revision last stood for, if that has a snapshot.
func (c cache) commit(revision string) (string, bool) {
	commit := revision
	if !sha1Pattern.MatchString(revision) {
		data, _ := os.ReadFile(c.path("refs", revision)) // empty if absent
		commit = strings.TrimSpace(string(data))
	}
	if !sha1Pattern.MatchString(commit) {
		return "", false
	}
	_, err := os.Stat(c.snapshotPath(commit, ""))
	return commit, err == nil
}

func (c cache) saveCommit(revision, commit string) error {
	if known, ok := c.commit(revision); ok && known == commit {
		return nil
	}
	return save(c.path("refs", revision), []byte(commit))
}

type savedListing struct {
	Version int     `json:"format_version"`
	Files   listing `json:"files"`
}

const listingVersion = 1

func (c cache) listing(commit string) (listing, bool) {
	var saved savedListing
	data, err := os.ReadFile(c.path("trees", commit+".json"))
	if err != nil || json.Unmarshal(data, &saved) != nil {
		return nil, false
	}
	return saved.Files, saved.Version == listingVersion && saved.Files.check() == nil && saved.Files.hasAllHashes()
}

func (c cache) saveListing(commit string, files listing) error {
	data, err := json.Marshal(savedListing{listingVersion, files})
	if err != nil {
		return err
	}
	return save(c.path("trees", commit+".json"), data)
}

// presentFiles stands in for the listing, which not every client saves.
func (c cache) presentFiles(commit string) listing {
	files, snapshot := listing{}, os.DirFS(c.snapshotPath(commit, ""))
	_ = fs.WalkDir(snapshot, ".", func(name string, _ fs.DirEntry, _ error) error { // what cannot be read is absent
		if info, err := fs.Stat(snapshot, name); err == nil && !info.IsDir() {
			files[name] = entry{Size: info.Size()}
		}
		return nil
	})
	return files
}

func save(path string, data []byte) error {
	if err := makeParent(path); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func makeParent(path string) error { return os.MkdirAll(filepath.Dir(path), 0o777) }

// lock waits until no other process, ours or Python's, is writing a blob.
func (c cache) lock(ctx context.Context, blob string) (unlock func(), err error) {
	path := filepath.Join(c.root, ".locks", c.name, blob+".lock")
	if err := makeParent(path); err != nil {
		return nil, err
	}
	type outcome struct {
		unlock func()
		err    error
	}
	locked := make(chan outcome)
	go func() { // the wait cannot be interrupted
		unlock, err := lockedfile.MutexAt(path).Lock()
		select {
		case locked <- outcome{unlock, err}:
		case <-ctx.Done():
			if err == nil {
				unlock()
			}
		}
	}()
	select {
	case o := <-locked:
		return o.unlock, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// link puts a blob in a snapshot. Where there are no symbolic links it is moved, as Python does.
func link(blob, path string) error {
	if err := makeParent(path); err != nil {
		return err
	}
	relative, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	_ = os.Remove(path) // a stale link, if any
	if os.Symlink(relative, path) != nil {
		return os.Rename(blob, path)
	}
	return nil
}
