package eval

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"qeval/metrics"
)

// WorstToken is one of the positions where a candidate diverges most.
type WorstToken struct {
	Window   int     `json:"window"`
	Position int     `json:"position"`
	KLD      float32 `json:"kld"`
	// Token is the true next token, and Before and After the text round it.
	Before    string `json:"before"`
	Token     string `json:"token"`
	After     string `json:"after"`
	Reference Guess  `json:"reference"`
	Candidate Guess  `json:"candidate"`
}

// Guess is what one model predicts at a position.
type Guess struct {
	Top             string  `json:"top"`
	TopProbability  float32 `json:"top_probability"`
	TrueProbability float32 `json:"true_probability"`
}

const (
	worstTokens  = 10
	tokensBefore = 24
	tokensAfter  = 6
)

// setScores fills a row's statistics, or fails it if the logits were not finite.
// tokens[w][i] is the prediction made at positions[i] of windows[w], of the token after it.
// Positions ascend, and those below firstScored count only for divergence by position.
// piece returns a token's bytes.
func (r *Row) setScores(positions []int, firstScored int, tokens [][]metrics.Token, windows [][]int32, piece func(int32) string) {
	scores, err := metrics.Score(positions, firstScored, tokens)
	if err != nil {
		r.fail(err)
		return
	}
	r.Scores, r.Worst = scores, nil
	spell := func(ids ...int32) string {
		var text strings.Builder
		for _, id := range ids {
			text.WriteString(piece(id))
		}
		return validText(text.String())
	}
	guess := func(p metrics.Prediction) Guess {
		return Guess{spell(p.Top), float32(metrics.Probability(p.TopLogProb)), float32(metrics.Probability(p.LogProb))}
	}
	for _, at := range mostDivergent(tokens, len(positions)-scores.Windows.Tokens) {
		token, window, next := tokens[at.window][at.index], windows[at.window], positions[at.index]+1
		after := min(next+1, len(window))
		r.Worst = append(r.Worst, WorstToken{
			Window:    at.window,
			Position:  positions[at.index],
			KLD:       at.kld,
			Before:    spell(window[max(0, next-tokensBefore):next]...),
			Token:     spell(window[next:after]...),
			After:     spell(window[after:min(after+tokensAfter, len(window))]...),
			Reference: guess(token.Reference),
			Candidate: guess(token.Candidate),
		})
	}
}

type place struct {
	window, index int
	kld           float32
}

// mostDivergent finds the worst tokens from index first of each window on, worst first.
func mostDivergent(tokens [][]metrics.Token, first int) []place {
	var worst []place
	for w, window := range tokens {
		for i := first; i < len(window); i++ {
			kld, rank := window[i].KLD, len(worst)
			for rank > 0 && worst[rank-1].kld < kld {
				rank--
			}
			if kld > 0 && rank < worstTokens {
				worst = slices.Insert(worst[:min(len(worst), worstTokens-1)], rank, place{w, i, kld})
			}
		}
	}
	return worst
}

// validText spells the bytes that are not UTF-8 as \xNN, where JSON would lose them.
func validText(text string) string {
	var valid strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&valid, `\x%02x`, text[0])
		} else {
			valid.WriteRune(r)
		}
		text = text[size:]
	}
	return valid.String()
}

// setScores fills the reference's perplexity from its log probability of each scored token, by window.
func (r *Reference) setScores(logProbs [][]float32) error {
	sums := &metrics.Sums{Tokens: len(logProbs[0]), NLL: make([]float64, len(logProbs))}
	for i, window := range logProbs {
		for _, logProb := range window {
			sums.NLL[i] -= float64(logProb)
		}
		if math.IsNaN(sums.NLL[i]) || math.IsInf(sums.NLL[i], 0) {
			return errors.New("the reference's logits are not finite")
		}
	}
	r.Windows, r.Perplexity = sums, new(sums.Perplexity())
	return nil
}

// TaskScore is a model's accuracy on one task.
type TaskScore struct {
	Name string `json:"name"`
	// Hash is of the items' tokens.
	Hash  string           `json:"hash,omitempty"`
	Items int              `json:"items"`
	Acc   metrics.Estimate `json:"acc"`
	// AccNorm chooses by log probability over length. It is nil where there is no choice.
	AccNorm *metrics.Estimate `json:"acc_norm,omitempty"`
	// AccChange is the paired difference from the reference, and Flips the share of
	// items that just one of the two has right.
	AccChange *metrics.Estimate `json:"acc_change,omitempty"`
	Flips     *metrics.Estimate `json:"flips,omitempty"`
	// Correct and CorrectNorm have a 1 or a 0 for each item, for paired comparisons.
	Correct     string `json:"correct"`
	CorrectNorm string `json:"correct_norm,omitempty"`
}

// newTaskScore sums up which of a task's items, at least one, a model had right.
// correctNorm may be nil, and reference is nil for the reference itself.
func newTaskScore(name, hash string, correct, correctNorm []bool, reference *TaskScore) TaskScore {
	score := TaskScore{Name: name, Hash: hash, Items: len(correct)}
	score.Correct, score.Acc = tally(correct)
	if len(correctNorm) > 0 {
		marks, accuracy := tally(correctNorm)
		score.CorrectNorm, score.AccNorm = marks, &accuracy
	}
	if reference != nil {
		gained, lost := flips(reference.Correct, score.Correct)
		score.AccChange = new(metrics.PairedProportions(gained, lost, score.Items, metrics.Level))
		score.Flips = new(metrics.Proportion(float64(gained+lost), score.Items, metrics.Level))
	}
	return score
}

func tally(correct []bool) (string, metrics.Estimate) {
	marks, right := slices.Repeat([]byte{'0'}, len(correct)), 0.0
	for i, ok := range correct {
		if ok {
			marks[i] = '1'
			right++
		}
	}
	return string(marks), metrics.Proportion(right, len(correct), metrics.Level)
}

func flips(before, after string) (gained, lost int) {
	for i := range len(before) {
		if after[i] > before[i] {
			gained++
		} else if after[i] < before[i] {
			lost++
		}
	}
	return gained, lost
}
