package transformer

import (
	"qeval/kernels"
	"qeval/metrics"
)

// Stored are logits that another engine made.
type Stored struct {
	// Rows returns a row for each of a sequence's last outputs, which may be all of them.
	// The Tokens of the others mean nothing.
	Rows   func(sequence int) []StoredRow
	CutOff *metrics.CutOff
}

// A StoredRow is the logits at one position.
type StoredRow struct {
	metrics.Coding
	// Read fills dst with the logits of the tokens from first on. scratch is the caller's to keep.
	Read func(dst []float32, first int, scratch *[]byte)
}

// A storedTile is one engine's part of a logitTile.
type storedTile struct {
	// rows and folds are for the tile's outputs from skipped on.
	skipped int
	rows    []StoredRow
	folds   []metrics.CutFold
}

// split shares a sequence's rows out among its tiles.
func (s *Stored) split(sequence int, tiles []logitTile, model int) {
	rows := s.Rows(sequence)
	for t := len(tiles) - 1; t >= 0; t-- {
		count := min(len(rows), len(tiles[t].targets))
		part := storedTile{len(tiles[t].targets) - count, rows[len(rows)-count:], make([]metrics.CutFold, count)}
		for i, row := range part.rows {
			part.folds[i].Coding = row.Coding
		}
		tiles[t].stored[model], rows = &part, rows[:len(rows)-count]
	}
}

// read returns count logits of each row, from the token first on, in dst's storage if that is large enough.
func (s *storedTile) read(w *worker, dst []float32, first, count int) []float32 {
	dst = kernels.Resize(dst, len(s.rows)*count)
	for i, row := range s.rows {
		row.Read(dst[i*count:][:count], first, &w.storedBytes)
	}
	return dst
}

var noBias [logitRun]float32

// fold takes the count logits from at on, of those that read returned for the slab at firstRow.
func (s *storedTile) fold(w *worker, tile *logitTile, slab []float32, firstRow, at, count int) {
	for r := range s.rows {
		i := s.skipped + r
		run := metrics.LogitRun{First: firstRow + at, Logits: slab[r*(len(slab)/len(s.rows))+at:][:count], Bias: noBias[:], Weights: w.weights[i*count:]}
		s.folds[r].Add(run, tile.targets[i], &tile.folds[0][i], w.referenceLogits[i*count:])
	}
}

// token finishes a tile's output i.
func (s *Stored) token(tile *storedTile, reference *metrics.Fold, i int) metrics.Token {
	if i < tile.skipped {
		return metrics.Token{}
	}
	return s.CutOff.NewToken(reference, &tile.folds[i-tile.skipped])
}
