// Package cache keeps results on disk under a hash of all that they depend on.
//
// It never fails a run: an entry that cannot be read is missing, and one that cannot be written is dropped.
package cache

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"qeval/internal/atomicfile"
)

// entryName matches an entry, whose kind it captures, or atomicfile's temporary file.
var entryName = regexp.MustCompile(`^(?:(\w+)-[0-9a-f]{64}|\.qeval-\w+\.tmp)$`)

// A Key names an entry: its kind, a dash and a hash.
type Key string

// NewKey hashes the values that an entry depends on. They must print in full with %#v.
func NewKey(kind string, parts ...any) Key {
	hash := sha256.New()
	fmt.Fprintf(hash, "%#v", parts)
	return Key(fmt.Sprintf("%s-%x", kind, hash.Sum(nil)))
}

// A Cache is a folder that several processes may share. A nil Cache holds nothing.
type Cache struct {
	dir   string
	limit int64
	// room is how much may be written before the folder is measured again.
	room int64
}

// Open returns the cache in dir, which drops entries beyond limit bytes.
func Open(dir string, limit int64) *Cache { return &Cache{dir: dir, limit: limit} }

func (c *Cache) path(key Key) string { return filepath.Join(c.dir, string(key)) }

// checksum covers the key too, so that a renamed entry counts as damaged.
func checksum(key Key, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, data)
}

// Get returns an entry, unless it is missing or damaged.
func (c *Cache) Get(key Key) ([]byte, bool) {
	if c == nil {
		return nil, false
	}
	stored, err := os.ReadFile(c.path(key))
	if err != nil || len(stored) < crc32.Size {
		return nil, false
	}
	data := stored[:len(stored)-crc32.Size]
	if checksum(key, data) != binary.LittleEndian.Uint32(stored[len(data):]) {
		return nil, false
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now())
	return data, true
}

// Put stores an entry, if it can.
func (c *Cache) Put(key Key, data []byte) {
	size := int64(len(data) + crc32.Size)
	if c == nil || size > c.limit || os.MkdirAll(c.dir, 0o700) != nil {
		return
	}
	if c.room < size {
		c.makeRoom(size)
	}
	c.room -= size
	_ = atomicfile.Write(c.path(key), func(w io.Writer) error {
		_, err := w.Write(data)
		return errors.Join(err, binary.Write(w, binary.LittleEndian, checksum(key, data)))
	})
}

func (c *Cache) makeRoom(size int64) {
	entries, _ := c.Entries()
	c.room = c.limit
	for _, e := range entries {
		c.room -= e.Bytes
	}
	// A large entry goes sooner than a small one, so that tensors do not push out finished rows.
	now := time.Now()
	burden := func(e Entry) float64 { return now.Sub(e.Used).Seconds() * float64(e.Bytes) }
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(burden(b), burden(a)) })
	for _, e := range entries {
		if c.room < size && os.Remove(e.path) == nil {
			c.room += e.Bytes
		}
	}
	// Other processes write too, so look again soon.
	c.room = min(c.room, size+c.limit/64)
}

// An Entry is one file of the cache.
type Entry struct {
	// Kind is what NewKey was given, or "unfinished" for what a killed run left.
	Kind  string
	Bytes int64
	Used  time.Time
	path  string
}

// Entries lists the cache. Files that it did not write are left out.
func (c *Cache) Entries() (entries []Entry, err error) {
	files, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		kind := ""
		if match := entryName.FindStringSubmatch(file.Name()); match != nil {
			kind = cmp.Or(match[1], "unfinished")
		}
		if info, err := file.Info(); err == nil && kind != "" {
			entries = append(entries, Entry{kind, info.Size(), info.ModTime(), filepath.Join(c.dir, file.Name())})
		}
	}
	return entries, err
}

// Clear removes every entry.
func (c *Cache) Clear() error {
	entries, err := c.Entries()
	for _, e := range entries {
		if failure := os.Remove(e.path); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
