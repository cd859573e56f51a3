package datasets

import (
	"fmt"
	"slices"
)

const (
	// passageTokens is too long for two texts to share by chance.
	passageTokens = 24
	// maxScoredShare of the scored passages may stand in the calibration windows.
	maxScoredShare = 0.2
	// maxCalibrationShare of the calibration passages may stand in the evaluation
	// windows. It catches a few windows of the very text that is scored.
	maxCalibrationShare = 0.6
)

// Overlap returns an error if the calibration windows hold a substantial part
// of what is scored, or are mostly taken from the evaluation windows, at any
// offset. Calibrating on them would flatter every format that uses importance.
// Both must come from one tokenizer.
//
// A passage counts once however often it occurs, so that boilerplate, such as
// a system prompt or a licence header, does not add up.
func Overlap(evaluation, calibration Windows) error {
	scoredTokens, calibrationTokens := slices.Concat(evaluation.Tokens...), slices.Concat(calibration.Tokens...)
	length := min(passageTokens, len(scoredTokens), len(calibrationTokens))
	if length == 0 {
		return nil
	}
	all, seen := passages(scoredTokens, length), distinct(passages(calibrationTokens, length))
	var scored []uint64
	for start, passage := range all {
		if last := start + length - 1; last%len(evaluation.Tokens[0]) > evaluation.FirstScored {
			scored = append(scored, passage)
		}
	}
	const advice = "which would flatter the results; calibrate on another text, as on wikitext2:valid for wikitext2"
	if share := shareIn(distinct(scored), seen); share > maxScoredShare {
		return fmt.Errorf("the calibration text holds %.0f%% of the scored evaluation text, %s", 100*share, advice)
	}
	if share := shareIn(seen, distinct(all)); share > maxCalibrationShare {
		return fmt.Errorf("%.0f%% of the calibration text is also in the evaluation text, %s", 100*share, advice)
	}
	return nil
}

// passages returns a hash of each run of length tokens, in order.
func passages(tokens []int32, length int) []uint64 {
	hashes := make([]uint64, len(tokens)-length+1)
	for start := range hashes {
		var h uint64
		for _, id := range tokens[start : start+length] {
			h = (h ^ h>>32 ^ uint64(id+1)) * 0x9e3779b97f4a7c15
		}
		hashes[start] = h
	}
	return hashes
}

// distinct sorts hashes in place and drops repeats.
func distinct(hashes []uint64) []uint64 {
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// shareIn returns the share of hashes that are in the sorted set.
func shareIn(hashes, set []uint64) float64 {
	found := 0
	for _, h := range hashes {
		if _, ok := slices.BinarySearch(set, h); ok {
			found++
		}
	}
	return float64(found) / float64(max(len(hashes), 1))
}
