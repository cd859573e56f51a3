package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
)

var errMismatch = errors.New("the download does not match the size and hash that the hub lists; try again, or check any proxy")

// download puts one file in its snapshot.
func (f *fetcher) download(ctx context.Context, commit, name string, e entry) error {
	if !e.hasHash() {
		return errors.New("the hub lists no hash for it, which it does when " + gatedAdvice)
	}
	unlock, err := f.cache.lock(ctx, e.blob())
	if err != nil {
		return err
	}
	defer unlock()
	if f.cache.has(commit, name, e) { // another process brought it meanwhile
		return nil
	}
	blob := f.cache.path("blobs", e.blob())
	if !hasSize(blob, e.Size) {
		source := "/" + f.spec.repository + "/resolve/" + commit + (&url.URL{Path: "/" + name}).EscapedPath()
		if f.spec.kind == datasets {
			source = "/datasets" + source
		}
		p := partial{entry: e, report: func(done int64) { f.progress(name, done, e.Size) }}
		if err := p.complete(ctx, f.client, source, blob); err != nil {
			return err
		}
	}
	return link(blob, f.cache.snapshotPath(commit, name))
}

// A partial is a blob on its way, hashed as it arrives.
type partial struct {
	entry
	report func(done int64)
	file   *os.File
	hash   hash.Hash
	done   int64
}

// complete carries on from what earlier runs left, and gives the blob its name once it is checked.
func (p *partial) complete(ctx context.Context, c *client, source, blob string) (err error) {
	if err := makeParent(blob); err != nil {
		return err
	}
	if p.file, err = os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return err
	}
	err = errors.Join(p.fill(ctx, c, source), p.file.Sync(), p.file.Close())
	if err == nil {
		return os.Rename(p.file.Name(), blob)
	}
	if errors.Is(err, errMismatch) || hasSize(p.file.Name(), 0) {
		return errors.Join(err, os.Remove(p.file.Name()))
	}
	return err
}

func (p *partial) fill(ctx context.Context, c *client, source string) (err error) {
	p.resetHash()
	if p.done, err = io.Copy(p.hash, p.file); err != nil {
		return err
	}
	resumed := p.done > 0
	if err = p.receiveRest(ctx, c, source); errors.Is(err, errMismatch) && resumed {
		// What was left may be the bad part.
		if err = p.restart(); err == nil {
			err = p.receiveRest(ctx, c, source)
		}
	}
	return err
}

func (p *partial) receiveRest(ctx context.Context, c *client, source string) error {
	furthest := p.done
	err := c.retry(ctx, func() (advanced bool, err error) {
		if p.done < p.Size {
			p.report(p.done)
			err = c.get(ctx, source, p.done, c.downloadTimeout, p.receive)
		}
		advanced, furthest = p.done > furthest, max(furthest, p.done)
		return advanced, err
	})
	if err == nil && (p.done != p.Size || hex.EncodeToString(p.hash.Sum(nil)) != p.blob()) {
		return errMismatch
	}
	return err
}

func (p *partial) receive(response *http.Response) error {
	if response.StatusCode == http.StatusOK { // the server ignores ranges
		if err := p.restart(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", p.done)) {
		return errMismatch
	}
	if _, err := io.CopyBuffer(p, response.Body, make([]byte, 1<<20)); err != nil {
		return err
	}
	if p.done < p.Size {
		return passingError{error: fmt.Errorf("the download ended after %d of %d bytes", p.done, p.Size)}
	}
	return nil
}

func (p *partial) Write(data []byte) (int, error) {
	if int64(len(data)) > p.Size-p.done {
		return 0, errMismatch
	}
	n, err := p.file.WriteAt(data, p.done)
	p.hash.Write(data[:n])
	p.done += int64(n)
	p.report(p.done)
	return n, err
}

func (p *partial) restart() error {
	p.resetHash()
	p.done = 0
	return p.file.Truncate(0)
}

// resetHash starts the SHA-256 of a large file, or the hash that Git gives a small one.
func (p *partial) resetHash() {
	if p.SHA256 != "" {
		p.hash = sha256.New()
		return
	}
	p.hash = sha1.New()
	fmt.Fprintf(p.hash, "blob %d\x00", p.Size)
}
