package recipes

import (
	"bytes"
	"slices"
	"testing"

	"qeval/codecs"
	"qeval/internal/importance"
)

func TestEachExpertIsEncodedApart(t *testing.T) {
	const name, experts, cols = "blk.0.ffn_up_exps.weight", 3, 256
	set := shape{layers: 1, experts: experts}.set()
	source, _ := set.Tensor(name)
	sums := make([]float32, experts*cols)
	for i := range sums {
		sums[i] = float32(1 + i*i%97*(i%5))
	}
	matrix := &importance.Matrix{Entries: map[string]importance.Entry{name: {Sums: sums, Counts: []float32{2, 0, 5}}}}

	for _, format := range []string{"q4_k", "int4:tensor"} {
		codec, err := codecs.Lookup(format)
		if err != nil {
			t.Fatal(err)
		}
		var wantBytes []byte
		var wantValues []float32
		for expert := range experts {
			part, err := codecs.Encode(t.Context(), codec, name, codecs.Rows(source, expert*testRows, testRows), matrix.Of(name, expert), 1)
			if err != nil {
				t.Fatal(err)
			}
			wantBytes, wantValues = append(wantBytes, part.Bytes...), append(wantValues, codecs.ReadAll(part)...)
		}

		plan := mustPlan(t, format, set)
		got, err := plan.Encode(t.Context(), source, matrix, 2)
		if err != nil || !bytes.Equal(got.Bytes(), wantBytes) {
			t.Fatalf("%s: other bytes than the experts' own, or %v", format, err)
		}
		if planned := plan.Choices[plan.byName[name]].Bytes; planned != len(wantBytes) || got.Size() != planned {
			t.Errorf("%s: planned %d bytes and reports %d, but takes %d", format, planned, got.Size(), len(wantBytes))
		}
		if across := codecs.ReadAll(codecs.Rows(got, 2, 6)); !slices.Equal(across, wantValues[2*cols:8*cols]) {
			t.Errorf("%s: rows across experts decode wrongly", format)
		}

		var streamed []byte
		err = plan.EncodeInParts(t.Context(), source, matrix, 1, 2*cols, func(part codecs.Encoded) error {
			streamed = append(streamed, part.Bytes...)
			return nil
		})
		if err != nil || !bytes.Equal(streamed, wantBytes) {
			t.Errorf("%s: other bytes in parts than whole, or %v", format, err)
		}
	}
}

func TestATensorInItsCodecIsPassedThrough(t *testing.T) {
	set := shape{layers: 1}.set()
	first := mustPlan(t, "q4_k", set)
	for i, tensor := range set.Tensors {
		var err error
		if set.Tensors[i], err = first.Encode(t.Context(), tensor, nil, 1); err != nil {
			t.Fatal(err)
		}
	}
	second := mustPlan(t, "q4_k", set)
	stored, _ := set.Tensor("blk.0.attn_q.weight")
	got, err := second.Encode(t.Context(), stored, nil, 1)
	if err != nil || &got.Bytes()[0] != &stored.Bytes()[0] || second.NeedsImportance() {
		t.Errorf("the tensor is encoded again, or %v", err)
	}
}

func TestWhoNeedsImportance(t *testing.T) {
	for _, test := range []struct {
		format     string
		tied, want bool
	}{
		{"q8_0", false, false},
		{"q4_k", false, true},
		{"q8_0+embedding=q4_k", false, false},
		{"q8_0+embedding=q4_k", true, true},
	} {
		if got := mustPlan(t, test.format, shape{layers: 1, tied: test.tied}.set()).NeedsImportance(); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
	err := mustPlan(t, "q8_0+attn_v=q4_k+head=q4_k", shape{layers: 1}.set()).CheckImportance(&importance.Matrix{
		Entries: map[string]importance.Entry{"blk.0.attn_q.weight": {Sums: []float32{1}, Counts: []float32{1}}},
	})
	want := "the importance matrix does not fit the model:\n" +
		"  blk.0.attn_q.weight: 1 values, where 256 are needed\n  blk.0.attn_v.weight: no entry"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
