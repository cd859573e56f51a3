package cmd_test

import (
	"fmt"
	"os"

	"qeval/cmd"
)

// A program that registers its codec, and then ends in os.Exit(cmd.Main()), is qeval with that codec.
func ExampleMain() {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = []string{"qeval", "tensors", "--formats", "q8_0,int4:g64", "--columns", "name,bits", "--quiet"}
	fmt.Println("exit status", cmd.Main())
	// Output:
	// Reference: built-in model (llama, 3.41M, f16)
	//
	// format       bits
	// int4:g64  *  4.25
	// q8_0      *  8.50
	//
	// * Pareto front: no other row is both smaller and better.
	// A codec takes 28 of the 38 tensors, the blocks' matrices; the size counts the
	//   others as stored.
	// exit status 0
}
