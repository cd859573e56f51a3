// Command gen writes the assembly of package asm, into the folder that it is given.
package main

import (
	"log"
	"os"

	"qeval/kernels/internal/vec"
)

// families holds each file's kernels, under the name of the files that they generate.
var families = map[string][]vec.Function{}

// wide gives each function a variant in AVX-512.
func wide(functions []vec.Function) []vec.Function {
	for i := range functions {
		functions[i].Wide = true
	}
	return functions
}

func main() {
	for family, functions := range families {
		if err := vec.Write(os.Args[1], family, functions); err != nil {
			log.Fatal(err)
		}
	}
	if err := writeBlockIndex(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
