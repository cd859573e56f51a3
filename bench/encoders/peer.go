package main

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"qeval/codecs"
)

//go:embed ggml.py
var driver string

// A peer is a process that has ggml loaded, and times its own calls.
type peer struct {
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

func startPeer(folder string) (*peer, error) {
	process := exec.Command("python3", "-c", driver, folder)
	process.Stderr = os.Stderr
	requests, errIn := process.StdinPipe()
	replies, errOut := process.StdoutPipe()
	if err := cmp.Or(errIn, errOut); err != nil {
		return nil, err
	}
	return &peer{process, requests, bufio.NewReader(replies)}, process.Start()
}

func (p *peer) close() {
	p.requests.Close()
	_ = p.process.Wait()
}

func (p *peer) encode(c codecs.Codec, in codecs.Input) ([]byte, time.Duration, error) {
	id, _ := codecs.GGMLType(c)
	request := fmt.Appendln(nil, id, in.Rows, in.Cols, len(in.Importance))
	request, _ = binary.Append(request, binary.LittleEndian, in.Values)
	request, _ = binary.Append(request, binary.LittleEndian, in.Importance)
	if _, err := p.requests.Write(request); err != nil {
		return nil, 0, fmt.Errorf("asking ggml: %w", err)
	}
	var nanoseconds int64
	var size int
	if _, err := fmt.Fscanln(p.replies, &nanoseconds, &size); err != nil {
		return nil, 0, fmt.Errorf("reading ggml's reply: %w", err)
	}
	if size != c.Size(in.Shape) {
		return nil, 0, fmt.Errorf("ggml wrote %d bytes of %s, not %d", size, c.Info().Name, c.Size(in.Shape))
	}
	encoded := make([]byte, size)
	_, err := io.ReadFull(p.replies, encoded)
	return encoded, time.Duration(nanoseconds), err
}
