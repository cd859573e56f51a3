// Package textfile turns the bytes of a text file, however it was saved, into one clean string.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest text that is read: some 250 million tokens.
const MaxBytes = 1 << 30

var errTooLarge = fmt.Errorf("larger than %d MiB, the limit for a text file", MaxBytes>>20)

// Read returns the decoded text of a file. Its errors name the file.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
		return "", fmt.Errorf("%s: %w", path, errTooLarge)
	}
	text, err := ReadAll(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadAll returns the decoded text of a stream.
func ReadAll(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return "", err
	}
	return Decode(data)
}

// Decode reads UTF-8, or UTF-16 that begins with its byte-order mark. It drops
// the mark and turns CRLF into LF, and CR too if no line ends otherwise. Invalid
// characters are refused with their offset, and NUL with its line.
func Decode(saved []byte) (string, error) {
	if len(saved) > MaxBytes {
		return "", errTooLarge
	}
	if err := validate(saved); err != nil {
		return "", fmt.Errorf("%w; save the file as UTF-8", err)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	if err != nil {
		return "", err
	}
	if offset := bytes.IndexByte(data, 0); offset >= 0 {
		return "", fmt.Errorf("not text: line %d has a NUL, as in a binary file or UTF-16 without its mark; save the file as UTF-8", line(data, offset))
	}
	lineEnd := "\r\n"
	if !bytes.ContainsRune(data, '\n') {
		lineEnd = "\r"
	}
	return strings.ReplaceAll(string(data), lineEnd, "\n"), nil
}

var utf16ByMark = map[string]encoding.Encoding{
	"\xff\xfe": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// validate finds the bytes that a decoder would replace in silence.
func validate(data []byte) error {
	if utf16 := utf16ByMark[string(data[:min(len(data), 2)])]; utf16 != nil {
		again, _, _ := transform.Bytes(transform.Chain(utf16.NewDecoder(), utf16.NewEncoder()), data) // neither fails
		for offset := 2; offset < len(data); offset += 2 {
			if offset+1 == len(data) || !bytes.HasPrefix(again[offset:], data[offset:offset+2]) {
				return fmt.Errorf("not valid UTF-16: half a character at offset %d", offset)
			}
		}
	} else if !utf8.Valid(data) {
		_, offset, _ := transform.Bytes(encoding.UTF8Validator, data)
		return fmt.Errorf("not valid UTF-8: byte 0x%02x at offset %d (line %d)", data[offset], offset, line(data, offset))
	}
	return nil
}

func line(data []byte, offset int) int {
	return 1 + bytes.Count(data[:offset], []byte{'\n'})
}
