// Command qeval measures what a language model loses in each quantization format.
package main

import (
	"os"

	"qeval/cmd"
)

func main() {
	os.Exit(cmd.Main())
}
