//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestPermissions(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	path := filepath.Join(t.TempDir(), "file")
	for _, want := range []fs.FileMode{0o644, 0o600} {
		must(t, Write(path, text("x")))
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode() != want {
			t.Errorf("mode %v, want %v", info.Mode(), want)
		}
		must(t, os.Chmod(path, 0o600))
	}
}

func TestLinksAreFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("real/deep", 0o777))
	must(t, os.Symlink("real/deep", "folder"))
	must(t, os.Symlink("../target", "folder/link"))
	for _, content := range []string{"the link dangles", "the target exists"} {
		must(t, Write("folder/link", text(content)))
		wantContent(t, "real/target", content)
	}
	must(t, os.Symlink("loop", "loop"))
	if err := Write("loop", text("")); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop of links: %v", err)
	}
}

func TestRedirectedStandardOutputIsAppendedTo(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	defer func(saved *os.File) { os.Stdout = saved }(os.Stdout)
	os.Stdout = log
	must(t, text("before ")(log))
	must(t, Write(log.Name(), text("after")))
	wantContent(t, log.Name(), "before after")
}

func TestPipeIsWrittenInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer pipe.Close()
	must(t, Write(path, text("through")))
	if got, _ := io.ReadAll(pipe); string(got) != "through" {
		t.Errorf("read %q", got)
	}
}

func TestFullDiskLeavesTheOlderFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, Write(path, text("old")))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	err := Write(path, text(string(make([]byte, 2<<20))))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if !errors.Is(err, syscall.EFBIG) {
		t.Errorf("got %v, want the disk's error", err)
	}
	wantContent(t, path, "old")
}
