package weights

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture returns a file that tools/make_weight_fixtures.py made.
func fixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return data
}

func mustOpen(t testing.TB, path ...string) *Set {
	t.Helper()
	set, err := Open(filepath.Join(path...))
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	return set
}

type files map[string][]byte

func (f files) save(t testing.TB) string {
	folder := filepath.Join(t.TempDir(), "my weights")
	must(t, os.Mkdir(folder, 0o755))
	for name, data := range f {
		must(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
	return folder
}

func names(set *Set) (all []string) {
	for _, tensor := range set.Tensors {
		all = append(all, tensor.Name)
	}
	return all
}

// checkValues reads a tensor whole, by rows, and from its stored bytes.
func checkValues(t testing.TB, tensor Tensor, want []float32) {
	t.Helper()
	var byRow []float32
	for row := range tensor.Shape().Rows {
		byRow = append(byRow, codecs.ReadAll(codecs.Rows(tensor, row, 1))...)
	}
	stored := codecs.Encoded{Codec: tensor.Codec(), Size: tensor.Shape(), Bytes: tensor.Bytes()}
	if len(stored.Bytes) != tensor.Size() {
		t.Fatalf("%s has %d bytes, but a size of %d", tensor.Name, len(stored.Bytes), tensor.Size())
	}
	same := func(a, b float32) bool { return a == b || math.IsNaN(float64(a)) && math.IsNaN(float64(b)) }
	for _, got := range [][]float32{codecs.ReadAll(tensor), byRow, codecs.ReadAll(stored)} {
		if !slices.EqualFunc(got, want, same) {
			t.Fatalf("%s is %v, want %v", tensor.Name, got[:min(len(got), 50)], want[:min(len(want), 50)])
		}
	}
}

func checkCounting(t *testing.T, set *Set, count int) {
	t.Helper()
	if len(set.Tensors) != count {
		t.Errorf("got the tensors %v, want %d", names(set), count)
	}
	for _, tensor := range set.Tensors {
		first := -3
		if stored := tensor.Codec().Info().Name; stored == "bool" || stored[0] == 'u' {
			first = 0
		}
		want := make([]float32, tensor.Shape().Len())
		for i := range want {
			want[i] = float32(first + i)
		}
		checkValues(t, tensor, want)
	}
}

func TestFilesOfTheFormatsOwnLibraries(t *testing.T) {
	for name, count := range map[string]int{
		"stored.npz": 33, "compressed.npz": 33, "version1.npy": 1, "version2.npy": 1, "version3.npy": 1,
		"types.safetensors": 13, "whole.gguf": 3, "split": 3,
	} {
		t.Run(name, func(t *testing.T) {
			set := mustOpen(t, "testdata", name)
			checkCounting(t, set, count)
			set.Release()
			checkCounting(t, set, count)
		})
	}
}

func TestArraysKeepTheirShapeAndType(t *testing.T) {
	set := mustOpen(t, "testdata", "stored.npz")
	for name, want := range map[string]Header{
		"little_u1":      {"u8", []int{9, 11}, nil},
		"big_fortran_f2": {"f16", []int{9, 11}, nil},
		"fortran_rank5":  {"f32", []int{2, 3, 1, 4, 5}, nil},
		"rank0":          {"f32", nil, nil},
	} {
		tensor, _ := set.Tensor(name)
		if got := tensor.Codec().Info().Name; got != want.Name || !slices.Equal(tensor.Dims, want.Dims) {
			t.Errorf("%s is %s %v, want %s %v", name, got, tensor.Dims, want.Name, want.Dims)
		}
	}
}

func TestFP8MatchesTorch(t *testing.T) {
	set := mustOpen(t, "testdata", "fp8.safetensors")
	for _, name := range []string{"torch.float8_e4m3fn", "torch.float8_e5m2", "torch.float8_e8m0fnu"} {
		codes, _ := set.Tensor(name + ".codes")
		values, _ := set.Tensor(name + ".values")
		checkValues(t, codes, codecs.ReadAll(values))
	}
}

func npyFile(header string, size int) []byte {
	start := little.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)+1))
	return append(append(start, header+"\n"...), make([]byte, size)...)
}

func TestNpyHeadersOfOtherWriters(t *testing.T) {
	for _, header := range []string{
		`{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }`,
		`{'descr':'<f4','fortran_order':False,'shape':(2,3)}`,
		`{"descr": "<f4", "fortran_order": False, "shape": (2, 3,)}  `,
	} {
		set := mustOpen(t, files{"a.npy": npyFile(header, 24)}.save(t))
		if got := set.Tensors[0].Dims; !slices.Equal(got, []int{2, 3}) {
			t.Errorf("%s gives the shape %v", header, got)
		}
	}
}

var fixtureMetadata = Metadata{
	"general.architecture": "test", "text": " spaces stay \n", "texts": []string{" a", "", "\n"},
	"numbers": []int32{1, -2}, "nested": []any{[]float32{1.5}, []float32{2.5, 3.5}}, "bool": true,
	"uint8": uint8(5), "uint16": uint16(5), "uint32": uint32(5), "uint64": uint64(5),
	"int8": int8(-5), "int16": int16(-5), "int32": int32(-5), "int64": int64(-5),
	"float32": float32(5), "float64": float64(5),
}

func TestGGUFIsTheSameFromEverySource(t *testing.T) {
	inMemory, err := OpenTrustedGGUF("embedded", fixture(t, "whole.gguf"))
	must(t, err)
	for _, set := range []*Set{
		inMemory,
		mustOpen(t, "testdata", "whole.gguf"),
		mustOpen(t, files{"sha256-blob": fixture(t, "whole.gguf")}.save(t), "sha256-blob"),
		mustOpen(t, "testdata", "split", "model-00001-of-00003.gguf"),
		mustOpen(t, "testdata", "split", "model-00003-of-00003.gguf"),
	} {
		if !reflect.DeepEqual(set.Metadata, fixtureMetadata) {
			t.Errorf("%v has the metadata %#v", set.Paths, set.Metadata)
		}
		if !reflect.DeepEqual(set.Tensors[1].Dims, []int{2, 3, 4}) {
			t.Errorf("%v has the shape %v", set.Paths, set.Tensors[1].Dims)
		}
		checkCounting(t, set, 3)
	}
}

func TestGettersNameTheKey(t *testing.T) {
	m := Metadata{"half": 0.5, "nan": math.NaN(), "text": "x", "small": int8(-5), "list": []any{1.0, "x"}}
	if got, err := m.Int("small"); got != -5 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	errorOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"half must be a whole number": errorOf(m.Int("half")),
		"nan must be a finite":        errorOf(m.Float("nan")),
		"text must be true or false":  errorOf(m.Bool("text")),
		"list must be a list of":      errorOf(m.Floats("list")),
		"absent is missing":           errorOf(m.String("absent")),
	} {
		wantError(t, err, want)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func encodeGGUF(t testing.TB, metadata Metadata, tensors []Tensor) []byte {
	var headers []Header
	for _, tensor := range tensors {
		headers = append(headers, Header{tensor.Name, tensor.Dims, tensor.Codec()})
	}
	var file bytes.Buffer
	must(t, WriteGGUF(&file, metadata, headers, func(i int, w io.Writer) error {
		_, err := tensors[i].WriteTo(w)
		return err
	}))
	if size, err := GGUFSize(metadata, headers); size != file.Len() || err != nil {
		t.Errorf("GGUFSize gives %d, %v for a file of %d bytes", size, err, file.Len())
	}
	return file.Bytes()
}

func TestWriteGGUF(t *testing.T) {
	original := mustOpen(t, "testdata", "whole.gguf")
	data := encodeGGUF(t, original.Metadata, original.Tensors)
	// Only the order of the keys differs from what the gguf package wrote.
	want := fixture(t, "whole.gguf")
	if tensorsAt := bytes.Index(want, []byte("vector")); !bytes.Equal(data[tensorsAt:], want[tensorsAt:]) {
		t.Error("the tensors are laid out differently")
	}
	if !bytes.Equal(data, encodeGGUF(t, original.Metadata, original.Tensors)) {
		t.Error("a second writing differs")
	}
	original.Metadata["general.alignment"] = uint32(128)
	set, err := OpenTrustedGGUF("aligned", encodeGGUF(t, original.Metadata, original.Tensors))
	must(t, err)
	checkCounting(t, set, 3)
	if !reflect.DeepEqual(set.Metadata, original.Metadata) {
		t.Errorf("the metadata came back as %#v", set.Metadata)
	}
}

func TestWriteGGUFRefusals(t *testing.T) {
	write := func(metadata Metadata, headers ...Header) error {
		return WriteGGUF(io.Discard, metadata, headers, func(int, io.Writer) error { return nil })
	}
	wantError(t, write(Metadata{"n": 1}), "key n: GGUF has no type for int")
	wantError(t, write(Metadata{"n": []any{"x"}}), "key n: an array of arrays")
	wantError(t, write(Metadata{"general.alignment": uint32(24)}), "power of two")
	wantError(t, write(nil, Header{"w", []int{2}, elementTypes["F32"]}), `"w" takes 8 bytes, but 0 were written`)
	wantError(t, write(nil, Header{"w", []int{2}, elementTypes["U8"]}), "no type for u8")
	wantError(t, write(nil, Header{"w", nil, elementTypes["F32"]}), "0 dimensions")
	wantError(t, write(nil, Header{"w", []int{33}, registered("i2_s")}), "needs a multiple of 4")
}

// The parser's own size for I2_S's number is wrong, so this type takes another path than the rest.
func TestI2SSurvivesAFile(t *testing.T) {
	codec, shape := registered("i2_s"), codecs.Shape{Rows: 64, Cols: 256}
	data := bytes.Repeat([]byte{0x21}, codec.Size(shape))
	tensor := Tensor{"w", []int{64, 256}, codecs.Encoded{Codec: codec, Size: shape, Bytes: data}}
	file := encodeGGUF(t, Metadata{alignmentKey: uint32(256)}, []Tensor{tensor})
	whole, cut := files{"a.gguf": file}.save(t), files{"a.gguf": file[:len(file)-256]}.save(t)
	t.Setenv("TMPDIR", filepath.Join(whole, "absent"))
	checkValues(t, mustOpen(t, whole).Tensors[0], codecs.ReadAll(tensor))
	_, err := Open(cut)
	wantError(t, err, `"w" runs past the end`)
}

func TestFolders(t *testing.T) {
	array, archive, tensors := fixture(t, "version1.npy"), fixture(t, "stored.npz"), fixture(t, "types.safetensors")
	set := mustOpen(t, files{"b.npy": array, "a.NPY": array, "._a.npy": {0}, "notes.txt": {0}, "c.npz": archive}.save(t))
	if got := names(set)[:3]; !slices.Equal(got, []string{"a", "b", "c.little_f2"}) {
		t.Errorf("got %v", got)
	}
	checkCounting(t, mustOpen(t, files{"model.safetensors": tensors, "consolidated.safetensors": tensors}.save(t)), 13)

}

func TestShardsMayBeLinksAsInAHubCache(t *testing.T) {
	folder := files{"model" + indexSuffix: []byte(`{"weight_map": {"f4": "types.safetensors"}}`)}.save(t)
	split, _ := filepath.Glob("testdata/split/*")
	for _, path := range append(split, "testdata/types.safetensors") {
		data, err := os.ReadFile(path)
		must(t, err)
		if err := os.Symlink(filepath.Join(files{"blob": data}.save(t), "blob"), filepath.Join(folder, filepath.Base(path))); err != nil {
			t.Skip(err)
		}
	}
	checkCounting(t, mustOpen(t, folder), 13)
	checkCounting(t, mustOpen(t, folder, "model-00002-of-00003.gguf"), 3)
}
