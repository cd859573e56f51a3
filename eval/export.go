package eval

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"qeval/codecs"
	"qeval/internal/atomicfile"
	"qeval/internal/esp32"
	"qeval/internal/weights"
	"qeval/runners"
)

// ExportConfig says what Export writes.
type ExportConfig struct {
	// Path is a .npy or .npz file, or a folder of them.
	Path string
	// Format is a spelling of pow2, or empty for floats.
	Format string
	Output string
}

// ExportedArray describes one array of an exported header.
type ExportedArray = esp32.Definition

// Export writes NumPy arrays as a C header for Espressif's esp-face. A lone array of uint8 is an input image.
func Export(ctx context.Context, config ExportConfig) (arrays []ExportedArray, err error) {
	fixed, err := fixedPoint(config.Format)
	if err != nil {
		return nil, err
	}
	set, err := weights.Open(config.Path)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	for _, path := range set.Paths {
		// Other files hold PyTorch's order of dimensions, which would be exported scrambled.
		if !slices.Contains([]string{".npy", ".npz"}, strings.ToLower(filepath.Ext(path))) {
			return nil, fmt.Errorf("%s: export takes .npy and .npz files, with kernels laid out as Keras has them", path)
		}
	}
	_, exponentsFile, _ := strings.Cut(config.Format, "=")
	if err := runners.CheckOutput(config.Output, set, exponentsFile); err != nil {
		return nil, err
	}
	isImage := len(set.Tensors) == 1 && set.Tensors[0].Codec().Info().Name == "u8"
	if isImage && config.Format != "" {
		return nil, errors.New("an array of uint8 is an input image, which takes no format")
	}
	err = atomicfile.Write(config.Output, func(w io.Writer) (err error) {
		if isImage {
			arrays = make([]ExportedArray, 1)
			arrays[0], err = esp32.WriteInput(w, set.Tensors[0])
		} else {
			arrays, err = esp32.WriteWeights(ctx, w, set.Tensors, fixed)
		}
		return err
	})
	return arrays, err
}

// fixedPoint gives nil for floats.
func fixedPoint(format string) (*codecs.Pow2, error) {
	if format == "" || codecs.Fold(format) == "float" {
		return nil, nil
	}
	codec, err := codecs.Lookup(format)
	if _, unknown := errors.AsType[*codecs.UnknownError](err); err != nil && !unknown {
		return nil, err
	}
	fixed, ok := codec.(*codecs.Pow2)
	if !ok && codec != codecs.F32 {
		return nil, fmt.Errorf("a header cannot hold the format %q; give pow2:int16, pow2:int8, or none for floats", format)
	}
	return fixed, nil
}
