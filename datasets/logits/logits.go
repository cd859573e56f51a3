// Package logits reads the logits that another engine saved, a piece at a time.
//
// The files run to tens of gigabytes. They are read and not mapped, so they take no resident memory.
package logits

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/transformer"
	"qeval/kernels"
	"qeval/metrics"
)

// A File holds a row of logits for some positions of each window. Once it has been
// matched to its windows, it is safe for concurrent use.
type File struct {
	// First is the first position that has a row. Match sets it.
	First int

	path string
	file *os.File
	// The rows lie one after another from offset on, rowsPerWindow for each window.
	offset, rowBytes int64
	rowsPerWindow    int
	vocabulary       int
	// A llama.cpp file has tokens, and an array has dims and a codec.
	context, windows int
	dims             []int
	codec            codecs.Codec

	err atomic.Pointer[error]
}

// ErrOtherKind is for a path that may yet be a model.
var ErrOtherKind = errors.New("not a file of logits")

// Open opens the file of llama-perplexity's --kl-divergence-base, or a .npy.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, ErrOtherKind
	}
	f := &File{path: path}
	if f.file, err = os.Open(path); err != nil {
		return nil, err
	}
	start := make([]byte, min(info.Size(), 1<<17))
	switch _, err = io.ReadFull(f.file, start); {
	case err != nil:
	case bytes.HasPrefix(start, []byte(llamaMagic)):
		err = f.readLlamaHeader(start, info.Size())
	case bytes.HasPrefix(start, []byte("\x93NUMPY")):
		err = f.readArrayHeader(start, info.Size())
	default:
		err = ErrOtherKind
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// Match refuses a file that is not of these windows, or of a longer run of them.
func (f *File) Match(windows datasets.Windows, vocabulary int, tokenizer Tokenizer) error {
	if err := f.checkVocabulary(vocabulary); err != nil {
		return err
	}
	if f.HasTokens() {
		return f.matchTokens(windows, tokenizer)
	}
	return f.matchShape(windows)
}

func (f *File) checkVocabulary(vocabulary int) error {
	if f.vocabulary != vocabulary {
		return f.errorf("its rows have %d logits, but the reference's vocabulary has %d tokens", f.vocabulary, vocabulary)
	}
	return nil
}

func (f *File) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", f.path, fmt.Errorf(format, args...))
}

// Err returns the first error met while reading rows. Whatever was read since means nothing.
func (f *File) Err() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *File) read(dst []byte, offset int64) {
	if _, err := f.file.ReadAt(dst, offset); err != nil {
		f.err.CompareAndSwap(nil, new(f.errorf("reading its logits: %w", err)))
	}
}

// A row is where the logits at one position lie.
type row struct {
	metrics.Coding
	file   *File
	offset int64
}

// Rows returns those of a window's positions, none of which is below First.
// It reads them through in order, so that the scattered reads that follow find them in the
// system's cache.
func (f *File) Rows(window int, positions []int) []transformer.StoredRow {
	rows, data := make([]transformer.StoredRow, len(positions)), make([]byte, f.rowBytes)
	for i, position := range positions {
		row := row{file: f, offset: f.offset + f.rowBytes*int64(window*f.rowsPerWindow+position-f.First)}
		if f.read(data, row.offset); f.HasTokens() {
			row.Coding, row.offset = parseCoding(data), row.offset+codingBytes
		}
		rows[i] = transformer.StoredRow{Coding: row.Coding, Read: row.read}
	}
	return rows
}

func (r row) read(dst []float32, first int, scratch *[]byte) {
	shape, size := codecs.Shape{Rows: 1, Cols: len(dst)}, 2
	if !r.file.HasTokens() {
		size = int(r.file.rowBytes) / r.file.vocabulary
	}
	*scratch = kernels.Resize(*scratch, size*len(dst))
	if r.file.read(*scratch, r.offset+int64(size*first)); r.file.HasTokens() {
		kernels.ScaleUint16(dst, *scratch, r.Step)
	} else {
		r.file.codec.Decode(dst, *scratch, shape, 0)
	}
}
