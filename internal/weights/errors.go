package weights

import (
	"cmp"
	"errors"
	"fmt"

	"qeval/internal/misfit"
)

var (
	errShortHeader = errors.New("the file is cut short within its header")
	errLongHeader  = fmt.Errorf("the header is over the limit of %d MiB", maxHeaderSize>>20)
)

// wrongKind says what a file really is, if that is known, and otherwise what it is not.
func wrongKind(data []byte, want string) error {
	return cmp.Or(misfit.Of(data), errors.New("this is not "+want))
}

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
