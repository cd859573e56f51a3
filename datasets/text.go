// Package datasets reads the texts and tasks that a model is scored on, and
// cuts a text into the windows of a perplexity protocol.
package datasets

import (
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qeval/internal/misfit"
	"qeval/internal/textfile"
)

// Text is a corpus, decoded and not yet tokenized.
type Text struct {
	// Name stands for the text in results and messages. It holds no folder.
	Name    string
	Content string
	// Joined says that Content has records joined by two newlines already, so
	// that the GPTQ protocol must not take its lines for records.
	Joined bool
}

const recordSeparator = "\n\n"

// Load reads the sources in order, as one text. A source is a file of plain
// text or JSON Lines, which may be compressed (.gz, .bz2); "-" for stdin; or
// "wikitext2" or "wikitext2:valid", which are downloaded once.
func Load(ctx context.Context, sources []string, stdin io.Reader) (Text, error) {
	if len(sources) == 0 {
		return Text{}, errors.New("no text was named")
	}
	for i, source := range sources {
		if slices.Contains(sources[:i], source) {
			return Text{}, fmt.Errorf("the text %s is named twice", source)
		}
	}
	var all Text
	var names, pieces []string
	size, separator := 0, ""
	for _, source := range sources {
		text, err := loadSource(ctx, source, stdin)
		if err != nil {
			return Text{}, err
		}
		if size += len(text.Content); size > textfile.MaxBytes {
			return Text{}, fmt.Errorf("the texts up to %s pass %d MiB together, the limit", source, textfile.MaxBytes>>20)
		}
		if separator != "" {
			pieces = append(pieces, separator)
		}
		names, pieces = append(names, text.Name), append(pieces, text.Content)
		all.Joined = all.Joined || text.Joined
		separator = text.separator()
	}
	all.Name, all.Content = strings.Join(names, " + "), strings.Join(pieces, "")
	return all, nil
}

// separator is what goes between t and the next source, so that a corpus reads
// the same whole or split into files.
func (t Text) separator() string {
	switch {
	case t.Joined:
		return recordSeparator
	case strings.HasSuffix(t.Content, "\n"):
		return ""
	}
	return "\n"
}

func loadSource(ctx context.Context, source string, stdin io.Reader) (text Text, err error) {
	switch {
	case source == "wikitext2" || strings.HasPrefix(source, "wikitext2:"):
		return loadWikiText(ctx, source)
	case source == "-":
		text.Name = "standard input"
		if stdin == nil {
			return Text{}, errors.New("there is no standard input to read the text from")
		}
		if text.Content, err = textfile.ReadAll(stdin); err != nil {
			return Text{}, fmt.Errorf("%s: %w", text.Name, err)
		}
	default:
		text.Name = filepath.Base(source)
		if text.Content, err = readFile(source); err != nil {
			return Text{}, err
		}
	}
	if text.Joined = isJSONLines(source, text.Content); text.Joined {
		if text.Content, err = joinRecords(text.Content); err != nil {
			return Text{}, fmt.Errorf("%s: %w", text.Name, err)
		}
	}
	if strings.TrimSpace(text.Content) == "" {
		return Text{}, fmt.Errorf("%s holds no text", text.Name)
	}
	return text, nil
}

// readFile returns a file's text, decompressed if its extension asks for that.
func readFile(path string) (string, error) {
	extension := strings.ToLower(filepath.Ext(path))
	switch extension {
	case ".gz", ".bz2":
		return readCompressed(path, extension)
	case ".parquet", ".arrow":
		return "", fmt.Errorf("%s: %s files are not read; export the rows as JSON Lines", path, extension)
	case ".zip", ".tar", ".tgz", ".xz", ".zst", ".7z":
		return "", fmt.Errorf("%s: %s files are not read; unpack it first", path, extension)
	}
	content, err := textfile.Read(path)
	// The other misfits, such as HTML, can be a corpus.
	if errors.Is(misfit.Of(content), misfit.ErrLFSPointer) {
		return "", fmt.Errorf("%s: %w", path, misfit.ErrLFSPointer)
	}
	return content, err
}

func readCompressed(path, extension string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start := make([]byte, 64)
	n, _ := file.ReadAt(start, 0) // a failure comes again below
	if err := misfit.Of(start[:n]); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	var r io.Reader
	if extension == ".bz2" {
		r = bzip2.NewReader(file)
	} else if r, err = gzip.NewReader(file); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	content, err := textfile.ReadAll(r)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return content, nil
}
