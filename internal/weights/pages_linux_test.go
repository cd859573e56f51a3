package weights

import (
	"bytes"
	"fmt"
	"os"
	"testing"
)

func TestReleaseFreesResidentMemory(t *testing.T) {
	const size = 16 << 20
	resident := func() int {
		status, err := os.ReadFile("/proc/self/statm")
		must(t, err)
		var total, pages int
		_, err = fmt.Sscan(string(status), &total, &pages)
		must(t, err)
		return pages * os.Getpagesize()
	}
	file := safetensorsFile("{"+entry("a", fmt.Sprintf("[%d]", size), 0, size)+"}", size)
	set := mustOpen(t, files{"a.safetensors": file}.save(t))
	if bytes.IndexByte(set.Tensors[0].Bytes(), 1) >= 0 { // reads every page
		t.Fatal("the tensor is not all zeros")
	}
	before := resident()
	set.Release()
	if freed := before - resident(); freed < size/2 {
		t.Errorf("%d of %d bytes were freed", freed, size)
	}
}
