package eval

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/dustin/go-humanize"

	"qeval/internal/cache"
	"qeval/kernels"
)

// Cache is a folder of calibrations, references, rounded tensors and finished rows, which runs may share.
type Cache struct {
	Dir string
	// Limit is in bytes; 0 means DefaultCacheLimit. Large entries that have long been unused go first.
	Limit int64
}

// DefaultCacheLimit holds the reference of an 8B model on all of WikiText-2 about twice.
const DefaultCacheLimit = 8 << 30

// DefaultCache is $QEVAL_CACHE, or else qeval in the user's cache folder, bounded by
// $QEVAL_CACHE_LIMIT. It is off for a user who has no such folder.
func DefaultCache() (Cache, error) {
	c := Cache{Dir: os.Getenv("QEVAL_CACHE"), Limit: DefaultCacheLimit}
	if parent, err := os.UserCacheDir(); c.Dir == "" && err == nil {
		c.Dir = filepath.Join(parent, "qeval")
	}
	if text := os.Getenv("QEVAL_CACHE_LIMIT"); text != "" {
		limit, err := humanize.ParseBytes(text)
		if err != nil || int64(limit) <= 0 {
			return c, fmt.Errorf("QEVAL_CACHE_LIMIT is %q; give a size such as 20GiB", text)
		}
		c.Limit = int64(limit)
	}
	return c, nil
}

// CacheUsage is what the entries of one kind take.
type CacheUsage struct {
	Entries int
	Bytes   int64
}

// Usage sums up the cache by kind of entry.
func (c Cache) Usage() (map[string]CacheUsage, error) {
	entries, err := cache.Open(c.Dir, c.Limit).Entries()
	usage := map[string]CacheUsage{}
	for _, e := range entries {
		usage[e.Kind] = CacheUsage{usage[e.Kind].Entries + 1, usage[e.Kind].Bytes + e.Bytes}
	}
	return usage, err
}

// Clear removes the cache's entries, and no other file.
func (c Cache) Clear() error { return cache.Open(c.Dir, c.Limit).Clear() }

// open gives no cache to a program that cannot identify itself, which could be served stale rows.
func (c Cache) open() (opened *cache.Cache, build string) {
	if c.Dir == "" || executableHash() == "" {
		return nil, ""
	}
	return cache.Open(c.Dir, cmp.Or(c.Limit, DefaultCacheLimit)), executableHash() + " " + string(kernels.Active())
}

// executableHash changes with any codec, a user's own included.
var executableHash = sync.OnceValue(func() string {
	path, err := os.Executable()
	if err != nil {
		return ""
	}
	hash, _ := fileHash(path)
	return hash
})

func fileHash(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
