package importance

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"qeval/internal/misfit"
	"qeval/internal/weights"
)

// maxFileSize is twice the size of the matrix of a model with a trillion weights.
const maxFileSize = 4 << 30

// Read reads llama.cpp's GGUF form or its older .dat form, told apart by their contents.
func Read(path string) (*Matrix, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s is not an importance matrix: it is over the limit of %d GiB", path, maxFileSize>>30)
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, maxFileSize)); err != nil {
		return nil, err
	}
	return parse(path, data.Bytes())
}

func parse(name string, data []byte) (m *Matrix, err error) {
	if bytes.HasPrefix(data, []byte("GGUF")) {
		var set *weights.Set
		if set, err = weights.OpenGGUF(name, data); err != nil {
			return nil, err
		}
		m, err = fromGGUF(set)
	} else if m, err = fromDat(data); err != nil {
		if kind := misfit.Of(data); !errors.Is(kind, misfit.ErrImportance) {
			err = cmp.Or(kind, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}
