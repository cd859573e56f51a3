package weights

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"qeval/codecs"
)

func safetensorsFile(header string, size int) []byte {
	return slices.Concat(little.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, size))
}

func entry(name, shape string, from, to int) string {
	return fmt.Sprintf(`"%s": {"dtype": "U8", "shape": %s, "data_offsets": [%d, %d]}`, name, shape, from, to)
}

func zipFile(t testing.TB, name string, data []byte) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	member, err := archive.Create(name)
	must(t, err)
	_, err = member.Write(data)
	must(t, err)
	must(t, archive.Close())
	return file.Bytes()
}

// patched returns the GGUF fixture with value at a distance from the end of the first marker.
func patched(t testing.TB, marker string, distance int, value uint64) []byte {
	data := fixture(t, "whole.gguf")
	little.PutUint64(data[bytes.Index(data, []byte(marker))+len(marker)+distance:], value)
	return data
}

func TestBadFilesAreNamedInLittleMemory(t *testing.T) {
	whole := fixture(t, "whole.gguf")
	shard := func(i int) []byte { return fixture(t, fmt.Sprintf("split/model-%05d-of-00003.gguf", i)) }
	index := func(shard string) files {
		return files{"model" + indexSuffix: fmt.Appendf(nil, `{"weight_map": {"w": %q}}`, shard)}
	}
	npy := func(dtype, shape string) files {
		return files{"a.npy": npyFile(`{'descr': '`+dtype+`', 'fortran_order': False, 'shape': `+shape+`, }`, 8)}
	}
	arrayOfOneArray := little.AppendUint64(little.AppendUint32(nil, arrayType), 1)
	lfs := []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
	for _, test := range []struct {
		want  string
		files files
	}{
		{"Git LFS pointer", files{"model.safetensors": lfs}},
		{"Git LFS pointer", files{"model" + indexSuffix: lfs}},
		{"00002-of-00002.gguf: this is a Git LFS", files{"m-00001-of-00002.gguf": whole, "m-00002-of-00002.gguf": lfs}},
		{"HTML page", files{"a.gguf": []byte("\n<!DOCTYPE html>\n<html>")}},
		{"pickle", files{"pytorch_model.bin": zipFile(t, "archive/data.pkl", nil)}},
		{"pickle", files{"a.pt": []byte("\x80\x02\x8a\nl\xfc")}},
		{"importance matrix", files{"a.gguf": []byte("\xd2\x00\x00\x00\x13\x00\x00\x00blk.0.attn_q.weight")}},
		{"before GGUF", files{"a.bin": []byte("tjgg\x03\x00\x00\x00")}},
		{"is empty", files{"a.gguf": nil}},
		{"holds no GGUF", files{"a.txt": nil}},
		{"several GGUF files", files{"a.gguf": whole, "b.gguf": whole}},

		{"shard 2 of 3 is missing", files{"m-00001-of-00003.gguf": shard(1), "m-00003-of-00003.gguf": shard(3)}},
		{"split.no", files{"m-00001-of-00003.gguf": shard(1), "m-00002-of-00003.gguf": shard(3), "m-00003-of-00003.gguf": shard(2)}},
		{`00003.gguf: tensor "integers" runs past`, files{"m-00001-of-00003.gguf": shard(1), "m-00002-of-00003.gguf": shard(2), "m-00003-of-00003.gguf": shard(3)[:170]}},
		{"one of 3 shards", files{"renamed.gguf": shard(1)}},
		{"version 1", files{"a.gguf": patched(t, ggufMagic, 0, 1)}},
		{"big-endian", files{"a.gguf": patched(t, ggufMagic, 0, 3<<24)}},
		{"count too large", files{"a.gguf": patched(t, ggufMagic, 4, 1<<60)}},
		{"cut short or damaged", files{"a.gguf": patched(t, ggufMagic, 12, 1<<60)}},
		{`damaged, at or after the key "texts"`, files{"a.gguf": patched(t, "texts", 8, 1<<40)}},
		{`key "numbers"`, files{"a.gguf": patched(t, "numbers", 8, 1<<62)}},
		{`key "nested"`, files{"a.gguf": slices.Concat(whole[:bytes.Index(whole, []byte("nested"))+10], bytes.Repeat(arrayOfOneArray, 1<<16))}},
		{"overflows", files{"a.gguf": patched(t, "experts", 4, 1<<63)}},
		{"overlap", files{"a.gguf": patched(t, "integers", 24, 0)}},
		{"past the end", files{"a.gguf": patched(t, "integers", 24, 1<<64-8)}},
		{"type is unknown", files{"a.gguf": patched(t, "integers", 20, 140)}},
		{`two tensors named "w"`, files{"a.gguf": encodeGGUF(t, fixtureMetadata, slices.Repeat([]Tensor{{"w", []int{1}, codecs.Floats{Size: codecs.Shape{Rows: 1, Cols: 1}, Values: []float32{0}}}}, 2))}},

		{"outside the folder", index("../a.safetensors")},
		{"outside the folder", index("/a.safetensors")},
		{"a shard is missing", index("a.safetensors")},
		{"overlap", files{"a.safetensors": safetensorsFile("{"+entry("a", "[4]", 0, 4)+","+entry("b", "[4]", 2, 6)+"}", 6)}},
		{"two tensors", files{"a.safetensors": safetensorsFile("{"+entry("a", "[4]", 0, 4)+","+entry("a", "[4]", 4, 8)+"}", 8)}},
		{"impossible shape", files{"a.safetensors": safetensorsFile("{"+entry("a", "[4294967296, 4294967296]", 0, 0)+"}", 0)}},
		{"takes 4 bytes", files{"a.safetensors": safetensorsFile("{"+entry("a", "[4]", 0, 3)+"}", 4)}},
		{"holds no tensors", files{"a.safetensors": safetensorsFile("{}", 0)}},

		{"past the end", npy("<f4", "(1000000, 1000000)")},
		{"impossible shape", npy("<f4", "(-1, -2)")},
		{`type is "|O"`, npy("|O", "(1,)")},
		{`type is "<c8"`, npy("<c8", "(1,)")},
		{"not a NumPy array", files{"a.npz": zipFile(t, "a.npy", make([]byte, 8<<20))}},
	} {
		folder := test.files.save(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Open(folder)
		runtime.ReadMemStats(&after)
		wantError(t, err, test.want)
		if used := after.TotalAlloc - before.TotalAlloc; used > 2<<20 {
			t.Errorf("%v: took %d bytes", err, used)
		}
	}
}

// Zeros, which a download may leave, read as empty strings for as long as the file lasts.
func TestADamagedCountIsNotFollowedThroughALargeFile(t *testing.T) {
	data := patched(t, "texts", 8, maxHeaderSize/lengthSize)
	path := filepath.Join(files{"a.gguf": data[:bytes.Index(data, []byte("texts"))+21]}.save(t), "a.gguf")
	must(t, os.Truncate(path, 2*maxHeaderSize))
	_, err := Open(path)
	wantError(t, err, `key "texts", or the header is over the limit of 128 MiB`)
}

// openBytes opens data as a file, and reads all that it holds.
func openBytes(t testing.TB, folder string, data []byte) error {
	path := filepath.Join(folder, "file")
	must(t, os.WriteFile(path, data, 0o644))
	set, err := Open(path)
	if err != nil {
		return err
	}
	for _, tensor := range set.Tensors {
		codecs.ReadAll(tensor)
		if len(tensor.Bytes()) != tensor.Size() {
			t.Errorf("the bytes of %q are not of its size", tensor.Name)
		}
	}
	return set.Close()
}

func samples(t testing.TB) [][]byte {
	const padding = 8 // after the GGUF's last tensor
	gguf := fixture(t, "whole.gguf")
	fortran := npyFile(`{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 2), }`, 24)
	return [][]byte{
		gguf[:len(gguf)-padding], fixture(t, "types.safetensors"), fixture(t, "version3.npy"), fortran, zipFile(t, "a.npy", fortran),
	}
}

func TestTruncationAtAnyByte(t *testing.T) {
	folder := t.TempDir()
	for _, data := range samples(t) {
		must(t, openBytes(t, folder, data))
		for size := range data {
			if openBytes(t, folder, data[:size]) == nil {
				t.Fatalf("%d of the %d bytes of %.12q were accepted", size, len(data), data)
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	for _, data := range samples(f) {
		f.Add(data)
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) { _ = openBytes(t, folder, data) })
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"weight_map": {"f4": "a.safetensors"}}`))
	folder := files{"a.safetensors": fixture(f, "types.safetensors")}.save(f)
	f.Fuzz(func(t *testing.T, index []byte) {
		must(t, os.WriteFile(filepath.Join(folder, "model"+indexSuffix), index, 0o644))
		if set, err := Open(folder); err == nil {
			if !slices.Equal(set.Paths, []string{filepath.Join(folder, "a.safetensors")}) {
				t.Errorf("read %v", set.Paths)
			}
			must(t, set.Close())
		}
	})
}
