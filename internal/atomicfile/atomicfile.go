// Package atomicfile writes a file so that it is either complete or untouched.
package atomicfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path with what fill writes, which is buffered.
// If fill or the disk fails, an older file stays whole and no new one appears.
//
// An older file's permissions are kept, and a symbolic link is followed, not
// replaced. Devices, pipes and our own standard output cannot be replaced, so
// they are written in place.
func Write(path string, fill func(io.Writer) error) error {
	if err := write(path, fill); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func write(path string, fill func(io.Writer) error) error {
	old, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return replace(path, nil, fill)
	}
	if err != nil {
		return cause(err)
	}
	// /dev/stdout may lead to a regular file, which the shell holds open.
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && os.SameFile(old, info) {
			return buffer(stream, fill)
		}
	}
	if old.Mode().IsRegular() {
		return replace(path, old, fill)
	}
	device, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return cause(err)
	}
	return cmp.Or(buffer(device, fill), device.Close())
}

// replace fills a temporary file beside the target and renames it. old is nil for a new file.
func replace(path string, old fs.FileInfo, fill func(io.Writer) error) error {
	path = followLinks(path)
	dir, _ := filepath.Split(path)
	// Not os.CreateTemp, whose mode of 0600 ignores the umask.
	temp, err := os.OpenFile(dir+".qeval-"+rand.Text()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return cause(err)
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	if old != nil {
		_ = temp.Chmod(old.Mode().Perm()) // FAT and some network mounts have no permissions.
	}
	if err := buffer(temp, fill); err != nil {
		return err
	}
	if err := cmp.Or(temp.Sync(), temp.Close()); err != nil {
		return cause(err)
	}
	return os.Rename(temp.Name(), path)
}

// followLinks is filepath.EvalSymlinks for a file that need not exist yet. The
// caller's Stat has ruled out a loop.
func followLinks(path string) string {
	for {
		target, err := os.Readlink(path)
		if err != nil {
			return path
		}
		if !filepath.IsAbs(target) {
			// Not Join, which resolves ".." wrongly when the folder is itself a link.
			dir, _ := filepath.Split(path)
			target = dir + target
		}
		path = target
	}
}

func buffer(file *os.File, fill func(io.Writer) error) error {
	w := bufio.NewWriterSize(file, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	return cause(w.Flush())
}

// cause drops the path from an error: it is either stated already, or the temporary file's.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
