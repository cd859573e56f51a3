package logits_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"qeval/datasets"
)

var (
	twoWindows = windowsOf([]int32{2, 0, 2, 0, 2, 0}, []int32{0, 0, 2, 2, 1, 1})
	threeWide  = slices.Repeat([][]float64{{0, -1, -30}}, 4)
	goodLlama  = llamaFile(twoWindows.Tokens, threeWide)
	goodArray  = arrayFile("<f4", "2, 2, 3", make([]float32, 12))
)

func patched(data []byte, offset int, value any) []byte {
	data = slices.Clone(data)
	copy(data[offset:], appendAll(nil, value))
	return data
}

var refusals = map[string][]byte{
	"not a file of logits":                    []byte("GGUF"),
	"cut short within its header":             goodLlama[:12],
	"cut short, with 0 of its 2 windows":      goodLlama[:30],
	"cut short, with 1 of its 2 windows":      goodLlama[:len(goodLlama)-1],
	"with 0 of its 2147483647 windows":        patched(goodLlama, 8, []int32{1 << 24, 1 << 24, 1<<31 - 1}),
	"1 bytes more":                            append(slices.Clone(goodLlama), 0),
	"claims 2 windows of -6 tokens":           patched(goodLlama, 8, int32(-6)),
	"window 2 has token 3":                    patched(goodLlama, 20+4*7, int32(3)),
	"byte 116 is not log probabilities":       patched(goodLlama, 116, make([]byte, 16)),
	"its rows have 4 logits":                  patched(goodLlama, 12, int32(4)),
	`token 4 of window 1 it has " 1 2 0"`:     patched(goodLlama, 20+4*3, int32(1)),
	"only one starts with BOS":                patched(goodLlama, 20, int32(1)),
	"its number of windows is 1, not 2; what": llamaFile(twoWindows.Tokens[:1], threeWide[:2]),
	"llama.cpp --context 4 --chunks 2":        llamaFile([][]int32{{2, 0, 2, 0}, {2, 0, 0, 0}}, threeWide[:2]),
	"runs past the end":                       goodArray[:len(goodArray)-1],
	"more follows the array":                  slices.Concat(goodArray, goodArray),
	"type is i32":                             arrayFile("<i4", "2, 6", make([]int32, 12)),
	"big-endian or in Fortran order":          bytes.Replace(goodArray, []byte("False"), []byte("True "), 1),
	"shape is [12]":                           arrayFile("<f4", "12,", make([]float32, 12)),
	"need [2 6 3], or [2 2 3] for the scored": arrayFile("<f4", "2, 4, 3", make([]float32, 24)),
	"shape is [5 3]":                          arrayFile("<f4", "5, 3", make([]float32, 15)),
	"number of windows is 1, not 2; give":     arrayFile("<f2", "1, 6, 3", make([]uint16, 18)),
	"holds probabilities":                     arrayFile("<f4", "4, 3", slices.Repeat([]float32{0.5, 0.25, 0.25}, 4)),
}

func TestRefusalsNameTheCause(t *testing.T) {
	for want, data := range refusals {
		if _, err := open(t, data, twoWindows, 3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	papers := twoWindows
	papers.Protocol = datasets.GPTQ
	if _, err := open(t, goodLlama, papers, 3); err == nil || !strings.Contains(err.Error(), "its protocol is llama.cpp, not gptq") {
		t.Errorf("under the other protocol: %v", err)
	}
}

func TestALongerRunMatchesAndBOSStartsEveryWindow(t *testing.T) {
	for _, data := range [][]byte{goodLlama, goodArray} {
		if _, err := open(t, data, windowsOf(twoWindows.Tokens[0]), 3); err != nil {
			t.Error(err)
		}
	}
	if _, err := open(t, patched(goodLlama, 20, int32(1)), windowsOf([]int32{1, 0, 2, 0, 2, 0}, []int32{1, 0, 2, 2, 1, 1}), 3); err != nil {
		t.Error(err)
	}
}

func TestEveryShapeOfArrayGivesTheSameRow(t *testing.T) {
	counting := make([]float32, 36)
	for i := range counting {
		counting[i] = float32(i)
	}
	// Position 4 of the second window starts at want.
	for shape, c := range map[string]struct{ size, want int }{"2, 6, 3": {36, 30}, "12, 3": {36, 30}, "2, 5, 3": {30, 27}, "2, 2, 3": {12, 9}} {
		file, err := open(t, arrayFile("<f4", shape, counting[:c.size]), twoWindows, 3)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]float32, 2)
		if file.Rows(1, []int{4})[0].Read(got, 1, new([]byte)); !slices.Equal(got, counting[c.want+1:][:2]) || file.Err() != nil {
			t.Errorf("%s: got %v and %v", shape, got, file.Err())
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(goodLlama)
	f.Add(goodArray)
	for _, data := range refusals {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := open(t, data, twoWindows, 3)
		if err != nil {
			return
		}
		for _, row := range file.Rows(1, []int{file.First, 4}) {
			row.Read(make([]float32, 3), 0, new([]byte))
		}
		if err := file.Err(); err != nil {
			t.Errorf("an accepted file cannot be read: %v", err)
		}
	})
}
