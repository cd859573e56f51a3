package codecs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"qeval/codecs/internal/ggml"
	"qeval/internal/textfile"
	"qeval/kernels"
)

// A Codebook is 256 points that iq2_xxs can take in place of its own.
type Codebook struct {
	// Model names what it was learned from.
	Model  string
	points kernels.Codebook
}

const (
	codebookKind    = "qeval-codebook"
	codebookVersion = 1
)

func (b Codebook) format() *ggml.Format { return ggml.WithCodebook(b.points) }

// Codec is iq2_xxs with these points.
func (b Codebook) Codec() Codec { return iq2xxsVariant(b.format(), "iq2_xxs:codebook") }

// Write writes the JSON that readCodebook reads, a point on each line.
func (b Codebook) Write(w io.Writer) error {
	var lines []string
	for point := range slices.Chunk(b.points.Values, b.points.Dim) {
		lines = append(lines, "    "+strings.ReplaceAll(fmt.Sprint(point), " ", ", "))
	}
	model, _ := json.Marshal(b.Model)
	_, err := fmt.Fprintf(w, "{\n  \"kind\": %q,\n  \"version\": %d,\n  \"model\": %s,\n  \"points\": [\n%s\n  ]\n}\n",
		codebookKind, codebookVersion, model, strings.Join(lines, ",\n"))
	return err
}

// readCodebook reads the file of the spelling iq2_xxs:codebook=FILE.
func readCodebook(path string) (Codebook, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return Codebook{}, err
	}
	book, err := parseCodebook(text)
	if err != nil {
		return Codebook{}, fmt.Errorf("%s: %w", path, err)
	}
	return book, nil
}

func parseCodebook(text string) (Codebook, error) {
	const longest = 1 << 20
	if len(text) > longest {
		return Codebook{}, errors.New("it is over 1 MiB, so it is not a codebook")
	}
	var file struct {
		Kind, Model string
		Version     float64
		Points      [][]float64
	}
	// A value of the wrong type leaves the others read, and another version explains it best.
	err := json.Unmarshal([]byte(text), &file)
	switch {
	case file.Kind == codebookKind && file.Version > codebookVersion:
		return Codebook{}, fmt.Errorf("it is a codebook of version %v, and this qeval reads version %d", file.Version, codebookVersion)
	case err != nil:
		return Codebook{}, fmt.Errorf("it is not a file that qeval codebook wrote: %w", err)
	case file.Kind != codebookKind:
		return Codebook{}, fmt.Errorf("it is not a file that qeval codebook wrote: its kind is %q, not %q", file.Kind, codebookKind)
	case file.Version != codebookVersion:
		return Codebook{}, fmt.Errorf("its version is missing, or not %d", codebookVersion)
	case len(file.Points) != ggml.CodebookPoints:
		return Codebook{}, fmt.Errorf("it has %d points, not %d", len(file.Points), ggml.CodebookPoints)
	}
	book := Codebook{Model: file.Model, points: kernels.Codebook{Dim: 8}}
	for i, point := range file.Points {
		if len(point) != book.points.Dim {
			return Codebook{}, fmt.Errorf("point %d has %d coordinates, not %d", i+1, len(point), book.points.Dim)
		}
		if first := slices.IndexFunc(file.Points, func(p []float64) bool { return slices.Equal(p, point) }); first < i {
			return Codebook{}, fmt.Errorf("point %d repeats point %d", i+1, first+1)
		}
		for _, x := range point {
			if !slices.ContainsFunc(ggml.TwoBitLevels, func(level int8) bool { return float64(level) == x }) {
				return Codebook{}, fmt.Errorf("point %d has the coordinate %v, which is not among %v", i+1, x, ggml.TwoBitLevels)
			}
			book.points.Values = append(book.points.Values, int8(x))
		}
	}
	return book, nil
}

// A CodebookLearner finds the points that suit some weights. The zero value is ready,
// it is safe for concurrent use, and the order of the calls does not matter.
type CodebookLearner struct {
	lock sync.Mutex
	uses ggml.Uses
}

// Add quantizes rows, whose length 256 must divide, with every point of the lattice, and counts the uses.
func (l *CodebookLearner) Add(in Input) error {
	if block := ggml.IQ2XXS.Weights; in.Cols%block != 0 {
		return fmt.Errorf("rows of %d are not a multiple of the block of %d", in.Cols, block)
	}
	var uses ggml.Uses
	if err := uses.Count(in.Values, in.Importance); err != nil {
		return outOfRange(err)
	}
	l.lock.Lock()
	defer l.lock.Unlock()
	for point, count := range &uses {
		l.uses[point] += count
	}
	return nil
}

// Learn returns the best points for all that was added, and the share of the uses that were theirs.
func (l *CodebookLearner) Learn() (book Codebook, share float64) {
	l.lock.Lock()
	defer l.lock.Unlock()
	book.points, share = l.uses.Choose()
	return book, share
}
