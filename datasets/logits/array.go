package logits

import (
	"bytes"
	"slices"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/weights"
	"qeval/kernels"
)

func (f *File) readArrayHeader(start []byte, size int64) error {
	set, err := weights.Open(f.path)
	if err != nil {
		return err
	}
	defer set.Close()
	array := set.Tensors[0]
	f.dims, f.codec, f.vocabulary = array.Dims, array.Codec(), array.Shape().Cols
	f.rowBytes = int64(array.Size() / array.Shape().Rows)
	// The header is one line, which starts within the first 12 bytes.
	f.offset = int64(12 + bytes.IndexByte(start[12:], '\n') + 1)

	_, inOrder := array.Matrix.(codecs.Encoded)
	switch name := f.codec.Info().Name; {
	case !slices.Contains([]string{"f16", "f32", "f64"}, name):
		return f.errorf("the array's type is %s, and logits are floats", name)
	case len(f.dims) != 2 && len(f.dims) != 3:
		return f.errorf("the array's shape is %v; logits have [windows positions vocabulary]", f.dims)
	case !inOrder:
		return f.errorf("the array is big-endian or in Fortran order; save numpy.ascontiguousarray(logits, '<f4')")
	case f.offset+int64(array.Size()) != size:
		return f.errorf("more follows the array; save all the windows as one array")
	}
	return nil
}

func (f *File) matchShape(ours datasets.Windows) error {
	windows, scored := len(ours.Tokens), ours.Context-1-ours.FirstScored
	f.windows, f.rowsPerWindow = f.dims[0], f.dims[1]
	if len(f.dims) == 2 {
		f.windows, f.rowsPerWindow = windows, 0
		if f.dims[0]%windows == 0 {
			f.rowsPerWindow = f.dims[0] / windows
		}
	}
	switch f.rowsPerWindow {
	case ours.Context, ours.Context - 1:
		f.First = 0
	case scored:
		f.First = ours.FirstScored
	default:
		return f.errorf("the array's shape is %v, but our windows need [%d %d %d], or [%[2]d %[5]d %[4]d] for the scored positions alone; "+
			"give the --context, --protocol and --chunks that qeval tokens had", f.dims, windows, ours.Context, f.vocabulary, scored)
	}
	if f.windows < windows {
		return f.errorf("its number of windows is %d, not %d; give --chunks %[1]d", f.windows, windows)
	}

	row := make([]float32, f.vocabulary)
	f.Rows(0, []int{f.First})[0].Read(row, 0, new([]byte))
	if sum, _ := kernels.Moments(row, 0); slices.Min(row) >= 0 && 0.99 < sum && sum < 1.01 {
		return f.errorf("the array holds probabilities; save logits or log probabilities")
	}
	return f.Err()
}
