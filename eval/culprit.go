package eval

import (
	"fmt"

	"qeval/internal/tensorname"
	"qeval/runners"
)

// culpritNotes say when one tensor causes most of a row's loss.
func culpritNotes(c runners.Culprit) []string {
	name := c.Tensor
	switch name {
	case "":
		return nil
	case tensorname.Head:
		name = "the head"
	}
	return []string{fmt.Sprintf("%s causes most of the loss: on the first window, it alone gives a divergence of %.2g, and the whole row %.2g", name, c.Alone, c.All)}
}
