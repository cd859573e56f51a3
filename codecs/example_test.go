package codecs_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"qeval/codecs"
)

func ExampleEncode() {
	codec, err := codecs.Lookup("int4")
	if err != nil {
		log.Fatal(err)
	}
	weights := codecs.Floats{Size: codecs.Shape{Rows: 1, Cols: 4}, Values: []float32{3.5, -1.1, 0.2, 2}}
	stored, err := codecs.Encode(context.Background(), codec, "weights", weights, nil, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(stored.Bytes), "bytes decode to", codecs.ReadAll(stored))
	// Output: 6 bytes decode to [3.5 -1 0 2]
}

func ExampleMatvec() {
	weights := codecs.Floats{Size: codecs.Shape{Rows: 2, Cols: 2}, Values: []float32{1, 2, 3, 4}}
	stored, err := codecs.Encode(context.Background(), codecs.F16, "weights", weights, nil, 0)
	if err != nil {
		log.Fatal(err)
	}
	product := make([]float32, 2)
	codecs.Matvec(product, stored, []float32{10, 1}, 1)
	fmt.Println(product)
	// Output: [12 34]
}

// A row that a block does not divide goes to the codec's fallback.
func ExampleFit() {
	codec, err := codecs.Lookup("Q4_K")
	if err != nil {
		log.Fatal(err)
	}
	for _, columns := range []int{512, 576, 100} {
		fitted := codecs.Fit(codec, columns)
		fmt.Println(columns, fitted.Info().Name, codecs.NominalBits(fitted))
	}
	// Output:
	// 512 q4_k 4.5
	// 576 q5_0 5.5
	// 100 f16 16
}

func ExamplePack() {
	codes := []byte{1, 0, 3, 2, 3, 3, 3, 3}
	packed, err := codecs.Pack(codes, 2)
	if err != nil {
		log.Fatal(err)
	}
	unpacked, err := codecs.Unpack(packed, 2, len(codes))
	fmt.Printf("%d %v %v\n", packed, slices.Equal(unpacked, codes), err)
	// Output: [177 255] true <nil>
}
