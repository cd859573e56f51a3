package cache

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func TestDamageMakesAnEntryMissing(t *testing.T) {
	c, key := Open(t.TempDir(), 1<<20), NewKey("row", 1)
	c.Put(key, []byte("a result"))
	whole, _ := os.ReadFile(c.path(key))
	if data, _ := c.Get(key); string(data) != "a result" {
		t.Fatalf("got %q", data)
	}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{whole[:i], flipped} {
			if err := os.WriteFile(c.path(key), damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			if data, ok := c.Get(key); ok {
				t.Errorf("damage at byte %d gave %q", i, data)
			}
		}
	}
}

func TestKeysKeepPartsApart(t *testing.T) {
	if NewKey("row", "ab", "c") == NewKey("row", "a", "bc") || NewKey("row", []float32{1}) == NewKey("row", []float32{1.0000001}) {
		t.Error("different parts share a key")
	}
}

func TestLeastRecentlyUsedGoFirst(t *testing.T) {
	c := Open(t.TempDir(), 3100)
	for i := range 3 {
		c.Put(NewKey("row", i), make([]byte, 1000))
		if err := os.Chtimes(c.path(NewKey("row", i)), time.Time{}, time.Unix(int64(1e9+i), 0)); err != nil {
			t.Fatal(err)
		}
	}
	c.Get(NewKey("row", 0))
	c.Put(NewKey("row", 3), make([]byte, 1000))
	c.Put(NewKey("row", 4), make([]byte, 4000))
	for i, want := range []bool{true, false, true, true, false} {
		if _, ok := c.Get(NewKey("row", i)); ok != want {
			t.Errorf("entry %d is there: %v", i, ok)
		}
	}
}

func TestALargeEntryGoesBeforeAnOlderSmallOne(t *testing.T) {
	c := Open(t.TempDir(), 3000)
	for i, size := range []int{10, 2000} {
		c.Put(NewKey("row", i), make([]byte, size))
		if err := os.Chtimes(c.path(NewKey("row", i)), time.Time{}, time.Now().Add(time.Duration(i-2)*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	c.Put(NewKey("row", 2), make([]byte, 2000))
	for i, want := range []bool{true, false, true} {
		if _, ok := c.Get(NewKey("row", i)); ok != want {
			t.Errorf("entry %d is there: %v", i, ok)
		}
	}
}

func TestClearLeavesOtherFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"notes.txt", ".qeval-KILLED.tmp"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c := Open(dir, 1000)
	c.Put(NewKey("row"), nil)
	if err := c.Clear(); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "notes.txt" {
		t.Errorf("left %v", left)
	}
}

func TestSharersSeeOnlyWholeEntries(t *testing.T) {
	dir, key := t.TempDir(), NewKey("row")
	var group sync.WaitGroup
	for sharer := range 3 {
		group.Go(func() {
			c := Open(dir, 1<<20)
			for range 10 {
				c.Put(key, bytes.Repeat([]byte{byte(sharer)}, 1e5))
				if data, ok := c.Get(key); !ok || bytes.Count(data, data[:1]) != 1e5 {
					t.Error("an entry was missing or mixed")
				}
			}
		})
	}
	group.Wait()
}
