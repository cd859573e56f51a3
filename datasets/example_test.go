package datasets_test

import (
	"fmt"
	"log"

	"qeval/datasets"
)

// letters has a token for each character, and 0 to begin a text.
type letters struct{}

func (letters) Encode(text string, _ bool) ([]int32, int, error) { return []int32(text), 0, nil }

func (letters) BOS() (int32, bool) { return 0, true }

func ExampleCut() {
	text := datasets.Text{Name: "alphabet", Content: "abcdefghi"}
	for _, protocol := range []datasets.Protocol{datasets.LlamaCpp, datasets.GPTQ} {
		windows, err := datasets.Cut(text, letters{}, datasets.Options{Protocol: protocol, Context: 4})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(protocol, windows.Tokens, "scored from position", windows.FirstScored)
	}
	// Output:
	// llama.cpp [[0 97 98 99] [0 101 102 103]] scored from position 2
	// gptq [[0 97 98 99] [100 101 102 103]] scored from position 0
}
