package weights

import (
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"

	"qeval/codecs"
	"qeval/internal/misfit"
)

const (
	npyMagic     = "\x93NUMPY"
	zipMagic     = "PK\x03\x04"
	maxNpyHeader = 64 << 10
	// maxInflated bounds the compressed arrays of one .npz, which cannot be mapped.
	maxInflated = 16 << 30
)

// numpyTypes are keys of elementTypes, by NumPy's kind and size.
var numpyTypes = map[string]string{
	"f2": "F16", "f4": "F32", "f8": "F64", "b1": "BOOL",
	"i1": "I8", "i2": "I16", "i4": "I32", "i8": "I64",
	"u1": "U8", "u2": "U16", "u4": "U32", "u8": "U64",
}

// readNpy returns the array, or nothing if it is empty.
func readNpy(name string, data []byte) ([]Tensor, error) {
	header, body, err := parseNpyHeader(data)
	if err != nil {
		return nil, err
	}
	dtype := strings.Trim(header.Descr.Type, `'"`)
	codec, ok := elementTypes[numpyTypes[strings.TrimLeft(dtype, "<>|=")]]
	if !ok {
		return nil, fmt.Errorf("the array's type is %.40q; only floats, integers and booleans can be read", dtype)
	}
	dims := header.Descr.Shape
	tensors, err := place(body, []placement{{Header: Header{name, dims, codec}}})
	if len(tensors) == 0 {
		return nil, err
	}
	if header.Descr.Fortran && len(dims) > 1 {
		tensors[0] = fromFortran(tensors[0])
	}
	if strings.HasPrefix(dtype, ">") {
		tensors[0] = tensors[0].swapBytes()
	}
	return tensors, nil
}

// parseNpyHeader guards npyio, which trusts the header's length and panics on its damage.
func parseNpyHeader(data []byte) (header npy.Header, body []byte, err error) {
	if !bytes.HasPrefix(data, []byte(npyMagic)) {
		return header, nil, wrongKind(data, "a NumPy array")
	}
	if len(data) < 12 {
		return header, nil, errShortHeader
	}
	start, length := 10, int(little.Uint16(data[8:]))
	if version := data[6]; version == 2 || version == 3 {
		start, length = 12, int(little.Uint32(data[8:]))
	} else if version != 1 {
		return header, nil, fmt.Errorf(".npy version %d is not supported", version)
	}
	if length > len(data)-start {
		return header, nil, errShortHeader
	} else if length > maxNpyHeader {
		return header, nil, fmt.Errorf("the header is over the limit of %d KiB", maxNpyHeader>>10)
	}
	// npyio knows only the versions 1 and 2, and NumPy's own punctuation, which other writers vary.
	text, _, _ := strings.Cut(string(data[start:start+length]), "}")
	text = strings.NewReplacer(" ", "", `"`, "'", "L", "").Replace(text)
	text = strings.NewReplacer(",", ", ", ":", ": ").Replace(strings.TrimSuffix(text, ",")+",") + "}\n"
	tidied := append(little.AppendUint32([]byte(npyMagic+"\x02\x00"), uint32(len(text))), text...)
	defer func() {
		if recover() != nil {
			err = errors.New("the .npy header is damaged")
		}
	}()
	reader, err := npy.NewReader(bytes.NewReader(tidied))
	if err != nil {
		return header, nil, fmt.Errorf("the .npy header is damaged: %w", err)
	}
	return reader.Header, data[start+length:], nil
}

// fromFortran returns a view in C order of an array whose first index varies fastest.
func fromFortran(t Tensor) Tensor {
	dims, shape := t.Dims, t.Shape()
	stored := t.Matrix.(codecs.Encoded)
	stored.Size = codecs.Shape{Rows: shape.Cols, Cols: shape.Rows}
	t.Matrix = stored
	if len(dims) == 2 {
		return t.Transpose()
	}
	return t.Transpose().SelectRows(dims, func(row int) (source int) {
		for _, dim := range slices.Backward(dims[:len(dims)-1]) {
			source, row = source*dim+row%dim, row/dim
		}
		return source
	})
}

// readNpz returns the arrays of an archive, with prefix before their names.
func readNpz(prefix string, data []byte) ([]Tensor, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("the archive is cut short or damaged: %w", err)
	}
	if slices.ContainsFunc(archive.File, func(f *zip.File) bool { return path.Base(f.Name) == "data.pkl" }) {
		return nil, misfit.ErrPickle
	}
	var tensors []Tensor
	budget, end := uint64(maxInflated), int64(0)
	for _, member := range archive.File {
		name, isArray := strings.CutSuffix(member.Name, ".npy")
		if !isArray {
			continue
		}
		start, err := member.DataOffset()
		if err != nil || start < end || start > int64(len(data)) || member.CompressedSize64 > uint64(int64(len(data))-start) {
			return nil, fmt.Errorf("%q overlaps another member or the archive's end", member.Name)
		}
		end = start + int64(member.CompressedSize64)
		contents := data[start:end]
		if member.Method != zip.Store {
			if member.UncompressedSize64 > budget {
				return nil, fmt.Errorf("the compressed arrays exceed %d GiB; save them with numpy.savez", maxInflated>>30)
			}
			budget -= member.UncompressedSize64
			if contents, err = inflate(member); err != nil {
				return nil, inFile(member.Name, err)
			}
		}
		array, err := readNpy(prefix+name, contents)
		if err != nil {
			return nil, inFile(member.Name, err)
		}
		tensors = append(tensors, array...)
	}
	return tensors, nil
}

// inflate takes memory for a member only if it starts as an array and its size is possible.
func inflate(member *zip.File) ([]byte, error) {
	const bestDeflateRatio = 1032
	if member.UncompressedSize64/bestDeflateRatio > member.CompressedSize64 {
		return nil, zip.ErrFormat
	}
	file, err := member.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r := bufio.NewReaderSize(file, maxNpyHeader+12)
	start, _ := r.Peek(r.Size()) // a short or failed read shows as a bad header, or comes again below
	if _, _, err := parseNpyHeader(start); err != nil {
		return nil, err
	}
	contents := bytes.NewBuffer(make([]byte, 0, member.UncompressedSize64+bytes.MinRead))
	_, err = contents.ReadFrom(r)
	return contents.Bytes(), err
}
