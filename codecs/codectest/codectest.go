// Package codectest checks that a codec keeps the contract of codecs.Codec.
package codectest

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"qeval/codecs"
	"qeval/kernels"
)

// Run checks c, a subtest for each promise. It switches the process's instruction set
// for a while, so it must not run in a parallel test.
func Run(t *testing.T, c codecs.Codec) {
	t.Helper()
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) { check.run(subject{t, c, testShape(c)}) })
	}
}

var checks = []struct {
	name string
	run  func(subject)
}{
	{"awkward weights", subject.awkwardWeights},
	{"importance", subject.importance},
	{"repeatable", subject.repeatable},
	{"instruction sets", subject.instructionSets},
	{"rows", subject.rows},
	{"refusals", subject.refusals},
	{"random bytes", subject.randomBytes},
	{"rounder", subject.rounder},
}

// A subject is a codec under test.
type subject struct {
	testing.TB
	codec codecs.Codec
	shape codecs.Shape
}

// tryEncode encodes into memory that starts full of fill, and checks that nothing else changes.
func (s subject) tryEncode(in codecs.Input, fill byte) ([]byte, error) {
	s.Helper()
	const margin = 33
	size := s.codec.Size(in.Shape)
	memory := bytes.Repeat([]byte{fill}, margin+size+margin)
	dst := memory[margin : margin+size : margin+size]
	values, importance := slices.Clone(in.Values), slices.Clone(in.Importance)
	err := s.codec.Encode(dst, in)
	if bytes.Count(memory[:margin], []byte{fill})+bytes.Count(memory[margin+size:], []byte{fill}) != 2*margin {
		s.Errorf("Encode wrote outside dst")
	}
	if !sameFloats(values, in.Values) || !sameFloats(importance, in.Importance) {
		s.Errorf("Encode changed its input")
	}
	return dst, err
}

func (s subject) encode(in codecs.Input) []byte {
	s.Helper()
	encoded, err := s.tryEncode(in, 0)
	if err != nil {
		s.Fatalf("Encode failed on ordinary weights: %v", err)
	}
	return encoded
}

// decodeRows decodes into memory that starts full of NaN, and checks that nothing else changes.
func (s subject) decodeRows(src []byte, shape codecs.Shape, first, count int) []float32 {
	s.Helper()
	const margin = 9
	n := count * shape.Cols
	memory := slices.Repeat([]float32{float32(math.NaN())}, margin+n+margin)
	untouched, stored := slices.Clone(memory[:margin]), slices.Clone(src)
	dst := memory[margin : margin+n : margin+n]
	s.codec.Decode(dst, src, shape, first)
	if !sameFloats(memory[:margin], untouched) || !sameFloats(memory[margin+n:], untouched) || !bytes.Equal(src, stored) {
		s.Errorf("Decode wrote outside dst")
	}
	return dst
}

func (s subject) decode(src []byte, shape codecs.Shape) []float32 {
	s.Helper()
	return s.decodeRows(src, shape, 0, shape.Rows)
}

func sameFloats(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// importances lists the ways in which the codec is worth calling.
func (s subject) importances() [][]float32 {
	if s.codec.Info().UsesImportance {
		return [][]float32{nil, unevenImportance(s.shape.Cols)}
	}
	return [][]float32{nil}
}

func (s subject) awkwardWeights() {
	for _, e := range examples(s.shape) {
		for _, e.Importance = range s.importances() {
			name := e.name
			if e.Importance != nil {
				name += ", with importance"
			}
			encoded, err := s.tryEncode(e.Input, 0)
			if err != nil {
				if !e.mayOverflow || !errors.Is(err, codecs.ErrRange) {
					s.Errorf("%s: %v (only huge weights may be refused, by wrapping codecs.ErrRange)", name, err)
				}
				continue
			}
			if share := errorShare(e.Input, s.decode(encoded, s.shape), 0, s.shape.Cols); !(share <= e.maxError) {
				s.Errorf("%s: the squared error is %.3g of the weights' squares, want at most %g", name, share, e.maxError)
			}
		}
	}
}

func (s subject) importance() {
	in := gaussian(s.shape, 3, 1)
	without := s.encode(in)
	in.Importance = unevenImportance(in.Cols)
	if used := !bytes.Equal(without, s.encode(in)); used != s.codec.Info().UsesImportance {
		s.Errorf("importance changes the bytes: %t, but UsesImportance is %t", used, !used)
	}

	for _, ignored := range []int{group, max(group, s.codec.Info().Block), in.Cols} {
		in.Importance = unevenImportance(in.Cols)
		clear(in.Importance[:ignored])
		if share := errorShare(in, s.decode(s.encode(in), in.Shape), 0, ignored); !(share <= recognisable) {
			s.Errorf("zero importance for %d columns erases them: their squared error is %.3g of their squares", ignored, share)
		}
	}
	for _, level := range []float32{1e-30, 1e30} {
		in.Importance = slices.Repeat([]float32{level}, in.Cols)
		if share := errorShare(in, s.decode(s.encode(in), in.Shape), 0, in.Cols); !(share <= recognisable) {
			s.Errorf("with importance %g everywhere, the squared error is %.3g of the weights' squares", level, share)
		}
	}
}

func (s subject) repeatable() {
	in, other := gaussian(s.shape, 4, 1), gaussian(s.shape, 5, 30)
	for _, in.Importance = range s.importances() {
		want := s.encode(in)
		if got, _ := s.tryEncode(in, 0xff); !bytes.Equal(got, want) {
			s.Errorf("the bytes depend on what dst held, or on earlier calls")
		}
		var callers sync.WaitGroup
		for _, threads := range []int{2, 3, 7} {
			callers.Go(func() {
				threaded := in
				threaded.Threads = threads
				_, _ = s.tryEncode(other, 0)
				if got, _ := s.tryEncode(threaded, 0); !bytes.Equal(got, want) {
					s.Errorf("the bytes change with %d threads, or with other calls", threads)
				}
			})
		}
		callers.Wait()
	}
}

func (s subject) instructionSets() {
	for _, e := range examples(codecs.Shape{Rows: 2, Cols: s.shape.Cols}) {
		for _, e.Importance = range s.importances() {
			var wantBytes []byte
			var wantValues []float32
			for i, path := range kernels.Paths() {
				encoded, values := s.roundTripOn(path, e.Input)
				if i == 0 {
					wantBytes, wantValues = encoded, values
				} else if !bytes.Equal(encoded, wantBytes) || !slices.Equal(values, wantValues) {
					s.Errorf("%s: %v and %v differ (the bytes are the same: %t)", e.name, kernels.Paths()[0], path, bytes.Equal(encoded, wantBytes))
				}
			}
		}
	}
}

// roundTripOn gives nil for refused weights.
func (s subject) roundTripOn(path kernels.Path, in codecs.Input) ([]byte, []float32) {
	defer kernels.Use(kernels.Use(path))
	encoded, err := s.tryEncode(in, 0)
	if err != nil {
		return nil, nil
	}
	return encoded, s.decode(encoded, in.Shape)
}

// rows checks that parts agree with the whole, at the narrowest shape and some odd ones too.
func (s subject) rows() {
	block := s.codec.Info().Block
	for _, shape := range []codecs.Shape{s.shape, {Rows: 1, Cols: block}, {Rows: 4, Cols: 3 * block}, {Rows: 2, Cols: max(5, 77/block) * block}} {
		in := gaussian(shape, 6, 1)
		if shape.Rows > 1 {
			clear(in.Values[:shape.Cols])
		}
		encoded := s.encode(in)
		whole := s.decode(encoded, shape)
		if share := errorShare(in, whole, 0, shape.Cols); !(share <= recognisable) {
			s.Errorf("%v: the squared error is %.3g of the weights' squares", shape, share)
		}
		for first := range shape.Rows {
			count := min(2, shape.Rows-first)
			if !sameFloats(s.decodeRows(encoded, shape, first, count), whole[first*shape.Cols:][:count*shape.Cols]) {
				s.Errorf("%v: decoding from row %d differs from decoding all rows", shape, first)
			}
		}
		if !s.codec.Info().RowWise {
			continue
		}
		if shape.Rows > 1 && slices.ContainsFunc(whole[:shape.Cols], func(v float32) bool { return v != 0 }) {
			s.Errorf("%v: a row of zeros does not stay zero", shape)
		}
		var joined []byte
		for in.Values = range slices.Chunk(in.Values, shape.Cols) {
			in.Rows = 1
			joined = append(joined, s.encode(in)...)
		}
		if !bytes.Equal(joined, encoded) {
			s.Errorf("%v: RowWise is set, but the rows encoded alone do not make up the matrix's bytes", shape)
		}
	}
}

func (s subject) refusals() {
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		in := gaussian(s.shape, 7, 1)
		in.Values[len(in.Values)-1] = float32(bad)
		_, err := codecs.Encode(s.Context(), s.codec, in.Name, codecs.Floats{Size: in.Shape, Values: in.Values}, nil, 1)
		if err == nil || !strings.Contains(err.Error(), in.Name) {
			s.Errorf("a weight of %v gives %v, want an error that names the tensor", bad, err)
		}
	}
	if fallback := s.codec.Info().Fallback; fallback != "" {
		if _, err := codecs.Lookup(fallback); err != nil {
			s.Errorf("Fallback: %v", err)
		}
	}
}

func (s subject) randomBytes() {
	src := make([]byte, s.codec.Size(s.shape))
	decodeOn := func(path kernels.Path) {
		defer kernels.Use(kernels.Use(path))
		defer func() {
			if cause := recover(); cause != nil {
				s.Errorf("Decode panics on %v: %v", path, cause)
			}
		}()
		s.decode(src, s.shape)
	}
	random := rand.NewChaCha8([32]byte{})
	for _, path := range kernels.Paths() {
		for range 8 {
			_, _ = random.Read(src)
			decodeOn(path)
		}
		for _, fill := range []byte{0, 0x7f, 0x80, 0xff} {
			src = bytes.Repeat([]byte{fill}, len(src))
			decodeOn(path)
		}
	}
}

func (s subject) rounder() {
	rounder, ok := s.codec.(codecs.Rounder)
	if !ok || !s.codec.Info().RowWise {
		if ok {
			s.Errorf("a Rounder must be RowWise")
		}
		return
	}
	shape, step := codecs.Shape{Rows: 1, Cols: s.shape.Cols}, rounder.Step()
	if step < 1 || s.codec.Info().Block%step != 0 {
		s.Fatalf("a Step of %d does not divide the block", step)
	}
	// The targets stray beyond the row's range, and the row of zeros has no scale at all.
	targets := gaussian(shape, 9, 1.5).Values
	for _, deviation := range []float64{1, 0} {
		for _, importance := range s.importances() {
			row := s.encode(gaussian(shape, 8, deviation))
			want := s.decode(row, shape)
			var before, after float64
			for column := 0; column < shape.Cols; column += step {
				target, values := targets[column:][:step], slices.Clone(targets[column:][:step])
				var weights []float32
				if importance != nil {
					weights = importance[column:][:step]
				}
				rounder.Round(row, column, values, weights)
				old, now := distance(want[column:][:step], target, weights), distance(values, target, weights)
				if step == 1 && !(now <= old*(1+1e-4)+1e-12) {
					s.Fatalf("column %d: Round took %v for %v, but %v is nearer", column, values, target, want[column])
				}
				before, after = before+old, after+now
				copy(want[column:], values)
				if !slices.Equal(s.decode(row, shape), want) {
					s.Fatalf("column %d: after Round, the row does not decode to the values returned with the others unchanged", column)
				}
			}
			if deviation != 0 && !(after < before) {
				s.Errorf("Round does not bring the row nearer to new values: from %g to %g", before, after)
			}
		}
	}
}

func distance(a, b, weights []float32) (sum float64) {
	for i := range a {
		d := square(float64(a[i]) - float64(b[i]))
		if weights != nil {
			d *= float64(weights[i])
		}
		sum += d
	}
	return sum
}
