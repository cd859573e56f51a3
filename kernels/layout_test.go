package kernels

import (
	"math"
	"testing"

	"codeberg.org/sbinet/npyio/npz"
)

func TestDequantizeMatchesGGML(t *testing.T) {
	for _, layout := range Layouts() {
		t.Run(layout.Name, func(t *testing.T) {
			file, err := npz.Open("../testdata/ggml/" + layout.Name + ".npz")
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			var src []byte
			var want []float32
			for name, array := range map[string]any{"random_bytes.npy": &src, "random_decoded.npy": &want} {
				if err := file.Read(name, array); err != nil {
					t.Fatal(err)
				}
			}
			got := make([]float32, len(src)/layout.Bytes*layout.Weights)
			layout.Dequantize(got, src)
			for i := range want {
				if math.Float32bits(got[i]) != math.Float32bits(want[i]) {
					t.Fatalf("weight %d is %g, want %g", i, got[i], want[i])
				}
			}
		})
	}
}
