// Command kernels times dequantization and the 8-bit matvec against ggml's, on one thread and on the same bytes.
//
//	go run ./bench/kernels GGML [TYPE...]
//
// GGML is a checkout of ggml, built for this CPU with shared libraries in GGML/build. A C compiler is needed.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"qeval/codecs"
	"qeval/kernels"
	"qeval/metrics"
)

//go:embed peer/peer.c
var peerSource string

const (
	// memoryBytes is the size of a matrix that is out of cache.
	memoryBytes = 256 << 20
	// The two programs take turns, so that both meet the same noise.
	turns    = 5
	turnTime = 10 * time.Millisecond
)

// cached is a matrix that fits the second-level cache in every type.
var cached = codecs.Shape{Rows: 64, Cols: 4096}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: kernels GGML [TYPE...]")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ggml string, names []string) error {
	dir, err := os.MkdirTemp("", "qeval-peer")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := comparison{memory: make([]byte, memoryBytes), x: normal(cached.Cols)}
	if err := c.startPeer(ggml, filepath.Join(dir, "peer")); err != nil {
		return err
	}
	defer c.requests.Close()

	fmt.Println("| type | dequantize | ggml | ratio | matvec in cache | ggml | ratio | matvec from memory | ggml | ratio | share of bandwidth |")
	fmt.Println("|---" + strings.Repeat("|--:", 10) + "|")
	var ratios [3][]float64
	var bandwidths []float64
	for _, layout := range kernels.Layouts() {
		if len(names) > 0 && !slices.Contains(names, layout.Name) {
			continue
		}
		speeds, err := c.compare(layout.Name)
		if err != nil {
			return fmt.Errorf("%s: %w", layout.Name, err)
		}
		fmt.Print("| ", layout.Name)
		for i, s := range speeds {
			ratios[i] = append(ratios[i], s.ours/s.theirs)
			fmt.Printf(" | %.1f | %.1f | %.2f", s.ours/1e9, s.theirs/1e9, s.ours/s.theirs)
		}
		bandwidths = append(bandwidths, speeds[2].bandwidth)
		fmt.Printf(" | %.0f%% |\n", 100*speeds[2].ours*float64(layout.Bytes)/float64(layout.Weights)/speeds[2].bandwidth)
	}
	if bandwidths == nil {
		return errors.New("none of those is a GGML type")
	}
	fmt.Print("| geometric mean")
	for _, r := range ratios {
		fmt.Printf(" | | | %.2f", stat.GeometricMean(r, nil))
	}
	fmt.Printf(" | |\n\nSpeeds are in G weights a second. Memory was read at %.1f GB/s.\n", metrics.Median(bandwidths).Value/1e9)
	return nil
}

var random = rand.New(rand.NewPCG(1, 1))

func normal(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

type comparison struct {
	requests io.WriteCloser
	answers  *bufio.Reader
	memory   []byte
	x        []float32
}

func (c *comparison) startPeer(ggml, program string) (err error) {
	libraries, err := filepath.Abs(filepath.Join(ggml, "build", "src"))
	if err != nil {
		return err
	}
	compile := exec.Command("cc", "-O2", "-xc", "-", "-o", program, "-I", filepath.Join(ggml, "include"),
		"-L", libraries, "-Wl,-rpath,"+libraries, "-lggml-cpu", "-lggml-base")
	compile.Stdin, compile.Stderr = strings.NewReader(peerSource), os.Stderr
	if err := compile.Run(); err != nil {
		return fmt.Errorf("compiling against %s: %w", ggml, err)
	}
	peer := exec.Command(program, fmt.Sprint(memoryBytes))
	if c.requests, err = peer.StdinPipe(); err != nil {
		return err
	}
	answers, err := peer.StdoutPipe()
	if err != nil {
		return err
	}
	c.answers, peer.Stderr = bufio.NewReader(answers), os.Stderr
	return peer.Start()
}

// speed is in weights a second, and bandwidth, where it is measured, in bytes a second.
type speed struct{ ours, theirs, bandwidth float64 }

// compare times dequantization, and the product in cache and from memory.
func (c *comparison) compare(name string) (speeds [3]speed, err error) {
	codec, err := codecs.Lookup(name)
	if err != nil {
		return speeds, err
	}
	m, err := codecs.Encode(context.Background(), codec, name, codecs.Floats{Size: cached, Values: normal(cached.Len())}, nil, 0)
	if err != nil {
		return speeds, err
	}
	for i, operation := range []string{"dequantize", "matvec", "matvec"} {
		if speeds[i], err = c.takeTurns(m, operation, []int{1, 1, memoryBytes / len(m.Bytes)}[i]); err != nil {
			break
		}
	}
	return speeds, err
}

func (c *comparison) takeTurns(m codecs.Encoded, operation string, copies int) (speed, error) {
	stacked := codecs.Encoded{Codec: m.Codec, Size: codecs.Shape{Rows: copies * cached.Rows, Cols: cached.Cols}, Bytes: c.memory[:copies*len(m.Bytes)]}
	for part := range slices.Chunk(stacked.Bytes, len(m.Bytes)) {
		copy(part, m.Bytes)
	}
	var product codecs.Product
	product.Prepare(stacked, c.x, true)
	out := make([]float32, stacked.Size.Rows)
	work := func() { product.Into(out, 1) }
	if operation == "dequantize" {
		out = make([]float32, cached.Cols)
		work = func() {
			for row := range cached.Rows {
				stacked.ReadRows(out, row)
			}
		}
	}

	id, _ := codecs.GGMLType(m.Codec)
	data, bytes := slices.Concat(m.Bytes, kernels.FloatBytes(c.x)), len(m.Bytes)
	var ours, theirs, bandwidths []float64
	for range turns {
		fmt.Fprintf(c.requests, "%d %s %d %d %d %g %d\n%s", id, operation, cached.Rows, cached.Cols, copies, turnTime.Seconds(), bytes, data)
		data, bytes = nil, 0
		var rate, last float64
		if _, err := fmt.Fscanln(c.answers, &rate, &last); err != nil {
			return speed{}, fmt.Errorf("ggml did not answer: %w", err)
		}
		theirs, ours = append(theirs, rate), append(ours, float64(stacked.Size.Len())*callsASecond(work))
		// A product is about 64, and ggml keeps some sums of activations in f16.
		if got := float64(out[len(out)-1]); !(math.Abs(got-last) < 0.25) {
			return speed{}, fmt.Errorf("our %s gives %g, and ggml's %g", operation, got, last)
		}
		if copies > 1 {
			bandwidths = append(bandwidths, memoryBytes*callsASecond(func() { kernels.ReadAll(c.memory) }))
		}
	}
	s := speed{ours: metrics.Median(ours).Value, theirs: metrics.Median(theirs).Value}
	if copies > 1 {
		s.bandwidth = metrics.Median(bandwidths).Value
	}
	return s, nil
}

func callsASecond(work func()) float64 {
	start := time.Now()
	for calls := 1.0; ; calls++ {
		if work(); time.Since(start) >= turnTime {
			return calls / time.Since(start).Seconds()
		}
	}
}
