package importance

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/internal/weights"
)

func sample() *Matrix {
	return &Matrix{
		Entries: map[string]Entry{
			"dense.weight":   {[]float32{2, 4}, []float32{2}},
			"experts.weight": {[]float32{3, 6, 0, 0, 8, 4}, []float32{3, 0, 4}},
		},
		Datasets: []string{" a text "}, Chunks: 7, ChunkSize: 512,
	}
}

func written(t testing.TB, m *Matrix) []byte {
	var file bytes.Buffer
	if err := m.Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func parse(t *testing.T, contents []byte) (*Matrix, error) {
	path := filepath.Join(t.TempDir(), "imatrix")
	if err := os.WriteFile(path, contents, 0o666); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

// dat lays out fields: an int as an int32, a string after its length, and floats after their count.
func dat(fields ...any) (file []byte) {
	for _, field := range fields {
		switch field := field.(type) {
		case int:
			file = binary.LittleEndian.AppendUint32(file, uint32(field))
		case string:
			file = append(append(file, dat(len(field))...), field...)
		case []float32:
			file, _ = binary.Append(append(file, dat(len(field))...), binary.LittleEndian, field)
		}
	}
	return file
}

func tensor(name string, rows, cols int, experts ...int) weights.Tensor {
	shape := codecs.Shape{Rows: rows, Cols: cols}
	for _, count := range experts {
		shape.Rows *= count
	}
	return weights.Tensor{Name: name, Dims: append(experts, rows, cols), Matrix: codecs.Floats{Size: shape}}
}

func wantMeans(t *testing.T, m *Matrix, name string, want ...[]float32) {
	t.Helper()
	for expert, means := range want {
		if got := m.Of(name, expert); !slices.Equal(got, means) {
			t.Errorf("%s, expert %d: got %v, want %v", name, expert, got, means)
		}
	}
}

func TestMeans(t *testing.T) {
	wantMeans(t, sample(), "experts.weight", []float32{1, 2}, []float32{1, 1}, []float32{2, 1}, nil)
	wantMeans(t, sample(), "absent.weight", nil)
	wantMeans(t, nil, "dense.weight", nil)
}

func TestGGUFRoundTrip(t *testing.T) {
	if got, err := parse(t, written(t, sample())); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := parse(t, written(t, &Matrix{Entries: sample().Entries})); err != nil || len(got.Datasets) == 0 {
		t.Errorf("llama-quantize would crash on %+v, %v", got, err)
	}
}

func TestDat(t *testing.T) {
	body := dat(2, "dense.weight", 0, []float32{5, 7}, "experts.weight", 2, []float32{2, 4, 0, 0, 6, 0})
	for _, file := range [][]byte{body, slices.Concat(body, dat(9, "wiki"))} {
		m, err := parse(t, file)
		if err != nil {
			t.Fatal(err)
		}
		if err := m.Check([]weights.Tensor{tensor("dense.weight", 4, 2), tensor("experts.weight", 4, 2, 3)}); err != nil {
			t.Fatal(err)
		}
		wantMeans(t, m, "dense.weight", []float32{5, 7})
		wantMeans(t, m, "experts.weight", []float32{1, 2}, []float32{1, 1}, []float32{3, 0})
		if len(file) > len(body) && (m.Chunks != 9 || !slices.Equal(m.Datasets, []string{"wiki"})) {
			t.Errorf("got %d chunks of %v", m.Chunks, m.Datasets)
		}
	}
}

func TestCheckListsEveryProblem(t *testing.T) {
	m := sample()
	m.Entries["bad.weight"] = Entry{[]float32{1, -1, float32(math.NaN())}, []float32{float32(math.Inf(1))}}
	err := m.Check([]weights.Tensor{
		tensor("token_embd.weight", 2, 2), tensor("output.weight", 2, 2), tensor("absent.weight", 2, 2),
		tensor("dense.weight", 2, 3), tensor("experts.weight", 2, 3, 2), tensor("bad.weight", 2, 3),
	})
	want := `the importance matrix does not fit the model:
  absent.weight: no entry
  dense.weight: 2 values, where 3 are needed
  experts.weight: 3 counts, where 2 are needed
  bad.weight: value 1 is -1, and 1 more are negative or not finite
  bad.weight: count 0 is +Inf`
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestBadFiles(t *testing.T) {
	whole := written(t, sample())
	for _, test := range []struct {
		file []byte
		want string
	}{
		{nil, "not an importance matrix"},
		{[]byte("Some calibration text, given by mistake."), "not an importance matrix"},
		{dat(80, 0, "{}"), "not an importance matrix"}, // as safetensors starts
		{dat(1, "a.weight", 1, []float32{1, 2})[:26], "holds 0 of its 1 entries"},
		{[]byte("version https://git-lfs.github.com/spec/v1"), "Git LFS"},
		{dat(math.MaxInt32, "a.weight", 1, []float32{1}, "b.weight", 1, math.MaxInt32), "holds 1 of its 2147483647 entries"},
		{dat(2, "a", 1, []float32{1}, "a", 1, []float32{1}), "two entries"},
		{whole[:len(whole)-40], "cut short"},
		{bytes.Replace(whole, []byte("general.type"), []byte("general.name"), 1), "not an importance matrix"},
		{bytes.Replace(whole, []byte(countsSuffix), []byte(".others"), 1), "2 sums and 0 counts"},
	} {
		if _, err := parse(t, test.file); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestTruncationAtAnyByte(t *testing.T) {
	const padding = 20 // after the GGUF's last tensor
	gguf := written(t, sample())
	for _, file := range [][]byte{gguf[:len(gguf)-padding], dat(2, "a", 1, []float32{1}, "b", 1, []float32{2, 3})} {
		for size := range len(file) + 1 {
			if _, err := parse(t, file[:size]); (err == nil) != (size == len(file)) {
				t.Fatalf("%d of %d bytes gave %v", size, len(file), err)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(written(f, sample()))
	f.Add(dat(1, "experts.weight", 2, []float32{2, 4, 0, 0, 6, 0}, 9, "wiki"))
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := parse(t, file)
		if err == nil && m.Check([]weights.Tensor{tensor("experts.weight", 4, 2, 3)}) == nil && len(m.Of("experts.weight", 2)) != 2 {
			t.Error("an entry of the wrong length passed the check")
		}
	})
}
