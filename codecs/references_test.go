package codecs_test

import (
	"math"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/internal/weights"
)

// The fixture comes from tools/make_format_fixtures.py.
func TestFormatsMatchTheirReferenceImplementations(t *testing.T) {
	set, err := weights.Open("testdata/references.npz")
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	input, references := set.Tensors[0], set.Tensors[1:]
	if len(references) != 20 {
		t.Fatalf("the fixture has %d formats", len(references))
	}
	original := codecs.ReadAll(input)
	for _, reference := range references {
		spelling := strings.ReplaceAll(reference.Name, "-", ":")
		got := codecs.ReadAll(encodeAs(t, spelling, input))
		for i, want := range codecs.ReadAll(reference) {
			agree := got[i] == want
			switch spelling {
			case "nf4:double":
				// The scales' mean is summed in another order.
				agree = math.Abs(float64(got[i]-want)) <= 2e-5*math.Abs(float64(want))
			case "int3:g64:full:f32":
				// The largest weight lies halfway between two codes, and torchao multiplies where we divide.
				agree = agree || math.Abs(float64((got[i]+want)/2/original[i]-1)) < 1e-6
			}
			if !agree {
				t.Errorf("%s: weight %d, %g, becomes %g, want %g", spelling, i, original[i], got[i], want)
				break
			}
		}
	}
}
