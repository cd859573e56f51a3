// Command encoders times qeval's encoders against those of a built ggml, on one thread,
// on rows of a real model. It needs python3 to load ggml's shared library.
//
//	go run ./bench/encoders -ggml FOLDER -model MODEL -imatrix FILE
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"qeval/codecs"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/kernels"
)

var (
	ggmlFolder = flag.String("ggml", "", "the `folder` of a ggml built as shared libraries")
	modelSpec  = flag.String("model", "hf:openai-community/gpt2", "the `model` to take rows from")
	imatrix    = flag.String("imatrix", "", "the model's importance matrix `file`, from qeval calibrate")
	types      = flag.String("types", "", "a `list` of types (default: all)")
	rows       = flag.Int("rows", 4, "rows to take from each block matrix")
	repeats    = flag.Int("repeats", 3, "times to encode each matrix; the fastest counts")
)

// roundedWithoutImportance lists the searched types that are rounded directly without importance.
var roundedWithoutImportance = []string{"q4_0", "q4_1", "q5_0", "q5_1"}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *ggmlFolder == "" || *imatrix == "" || *rows < 1 || *repeats < 1 {
		return errors.New("give -ggml and -imatrix, and at least one row and repeat; see -help")
	}
	samples, err := readSamples()
	if err != nil {
		return err
	}
	ggml, err := startPeer(*ggmlFolder)
	if err != nil {
		return err
	}
	defer ggml.close()

	for _, searched := range []bool{true, false} {
		fmt.Printf("\n| %s type | ggml, M weights/s | qeval on %s | ratio | %s |\n|---|--:|--:|--:|--:|\n",
			choose(searched, "searched", "directly rounded"), kernels.Active(), choose(searched, "weighted error, ratio", "same bytes"))
		var ratios []float64
		for _, layout := range kernels.Layouts() {
			c, err := codecs.Lookup(layout.Name)
			if err != nil {
				return err
			}
			inTable := c.Info().UsesImportance == searched || slices.Contains(roundedWithoutImportance, layout.Name)
			if !inTable || *types != "" && !slices.Contains(strings.Split(*types, ","), layout.Name) {
				continue
			}
			r, err := race(ggml, c, samples, searched)
			if err != nil {
				return err
			}
			ratios = append(ratios, r.theirSeconds/r.ourSeconds)
			fmt.Printf("| %s | %.1f | %.0f | %.1f | %s |\n", layout.Name, r.millions/r.theirSeconds, r.millions/r.ourSeconds, ratios[len(ratios)-1],
				choose(searched, fmt.Sprintf("%.3f", stat.GeometricMean(r.errorRatios, nil)), choose(r.differs, "no", "yes")))
		}
		fmt.Printf("| geometric mean | | | %.1f | |\n", stat.GeometricMean(ratios, nil))
	}
	return nil
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// readSamples takes the middle rows of each dense block matrix that every type can hold.
func readSamples() (samples []codecs.Input, err error) {
	matrix, err := importance.Read(*imatrix)
	if err != nil {
		return nil, err
	}
	m, err := model.Open(context.Background(), *modelSpec, nil)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	for _, t := range m.Tensors {
		shape, columns := t.Shape(), matrix.Of(t.Name, 0)
		if strings.HasPrefix(t.Name, "blk.") && len(t.Dims) == 2 && len(columns) == shape.Cols && shape.Cols%256 == 0 && shape.Rows >= *rows {
			part := codecs.Rows(t.Matrix, (shape.Rows-*rows)/2, *rows)
			samples = append(samples, codecs.Input{Shape: part.Shape(), Values: codecs.ReadAll(part), Importance: columns})
		}
	}
	if len(samples) == 0 {
		return nil, errors.New("no block matrix has importance, enough rows, and a width that 256 divides")
	}
	return samples, nil
}

type result struct {
	millions                 float64
	ourSeconds, theirSeconds float64
	errorRatios              []float64
	differs                  bool
}

// race lets the encoders take turns on each sample, so that both meet the same machine.
func race(ggml *peer, c codecs.Codec, samples []codecs.Input, withImportance bool) (r result, err error) {
	for _, in := range samples {
		if !withImportance {
			in.Importance = nil
		}
		ours, theirs := make([]byte, c.Size(in.Shape)), []byte(nil)
		ourBest, theirBest := time.Duration(math.MaxInt64), time.Duration(math.MaxInt64)
		for range *repeats {
			var elapsed time.Duration
			if theirs, elapsed, err = ggml.encode(c, in); err != nil {
				return r, err
			}
			start := time.Now()
			if err := c.Encode(ours, in); err != nil {
				return r, err
			}
			ourBest, theirBest = min(ourBest, time.Since(start)), min(theirBest, elapsed)
		}
		r.millions += float64(in.Len()) / 1e6
		r.ourSeconds += ourBest.Seconds()
		r.theirSeconds += theirBest.Seconds()
		if withImportance {
			r.errorRatios = append(r.errorRatios, weightedError(c, in, ours)/weightedError(c, in, theirs))
		}
		r.differs = r.differs || !bytes.Equal(ours, theirs)
	}
	return r, nil
}

func weightedError(c codecs.Codec, in codecs.Input, encoded []byte) (sum float64) {
	for i, y := range codecs.ReadAll(codecs.Encoded{Codec: c, Size: in.Shape, Bytes: encoded}) {
		miss := float64(y - in.Values[i])
		sum += float64(in.Importance[i%in.Cols]) * miss * miss
	}
	return sum
}
