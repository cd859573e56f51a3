package weights

import (
	"fmt"
	"slices"
	"testing"

	"qeval/codecs"
)

// grid returns an f32 matrix whose values are their own indexes, from first on.
func grid(rows, cols, first int) Tensor {
	matrix := codecs.Floats{Size: codecs.Shape{Rows: rows, Cols: cols}, Values: make([]float32, rows*cols)}
	for i := range matrix.Values {
		matrix.Values[i] = float32(first + i)
	}
	tensor := Tensor{"grid", []int{rows, cols}, matrix}
	tensor.Matrix = codecs.Encoded{Codec: tensor.Codec(), Size: matrix.Size, Bytes: tensor.Bytes()}
	return tensor
}

func TestTranspose(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {1, 9}, {8, 1}, {17, 5}, {301, 500}} { // the last takes several batches
		rows, cols := size[0], size[1]
		var want []float32
		for i := range rows * cols {
			want = append(want, float32(i%rows*cols+i/rows))
		}
		checkValues(t, grid(rows, cols, 0).Transpose(), want)
	}
}

func TestStack(t *testing.T) {
	stack, err := Stack([]Tensor{grid(100, 300, 0), grid(100, 300, 30000), grid(100, 300, 60000)})
	must(t, err)
	checkValues(t, stack, codecs.ReadAll(grid(300, 300, 0)))
	if !slices.Equal(stack.Dims, []int{3, 100, 300}) {
		t.Errorf("the shape is %v", stack.Dims)
	}
	half, _ := mustOpen(t, "testdata", "types.safetensors").Tensor("f2")
	_, err = Stack([]Tensor{grid(2, 3, 0), half})
	wantError(t, err, "f2 is f16, but grid is f32")
}

func TestWiden(t *testing.T) {
	half, _ := mustOpen(t, "testdata", "types.safetensors").Tensor("f2")
	wide := half.Widen(1)
	checkValues(t, wide, []float32{-2, -1, 0, 1, 2, 3})
	if wide.Size() != 24 {
		t.Errorf("the size is %d", wide.Size())
	}
}

func BenchmarkTranspose(b *testing.B) {
	tensor := grid(768, 3072, 0).Transpose() // GPT-2's ffn_up
	for _, rows := range []int{1, 16, 3072} {
		b.Run(fmt.Sprint(rows, " rows"), func(b *testing.B) {
			dst := make([]float32, rows*768)
			b.SetBytes(int64(tensor.Size()))
			for b.Loop() {
				for first := 0; first < 3072; first += rows {
					tensor.ReadRows(dst, first)
				}
			}
		})
	}
}
