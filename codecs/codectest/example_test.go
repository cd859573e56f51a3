package codectest_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"qeval/codecs"
	"qeval/codecs/codectest"
)

// upperHalf keeps the upper 16 bits of each weight.
type upperHalf struct{}

func (upperHalf) Info() codecs.Info {
	return codecs.Info{Name: "upper16", Family: "truncated", Origin: "an example", Block: 1, RowWise: true}
}

func (upperHalf) Size(shape codecs.Shape) int { return 2 * shape.Len() }

func (upperHalf) Encode(dst []byte, in codecs.Input) error {
	for i, v := range in.Values {
		binary.LittleEndian.PutUint16(dst[2*i:], uint16(math.Float32bits(v)>>16))
	}
	return nil
}

func (upperHalf) Decode(dst []float32, src []byte, shape codecs.Shape, firstRow int) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*(firstRow*shape.Cols+i):])) << 16)
	}
}

func TestUpperHalfConforms(t *testing.T) { codectest.Run(t, upperHalf{}) }

// Run needs a test: func TestMine(t *testing.T) { codectest.Run(t, mine{}) }. Among its checks
// is this one, that a row decodes alone as it does in the whole.
func Example() {
	var codec codecs.Codec = upperHalf{}
	in := codecs.Input{Shape: codecs.Shape{Rows: 2, Cols: 2}, Values: []float32{1, 2, 3.001, 4}}
	stored, row := make([]byte, codec.Size(in.Shape)), make([]float32, in.Cols)
	err := codec.Encode(stored, in)
	codec.Decode(row, stored, in.Shape, 1)
	fmt.Println(row, err)
	// Output: [3 4] <nil>
}
