package ggml

// ramp is count numbers, evenly spaced from first to last.
func ramp(first, last float32, count int) []float32 {
	numbers := []float32{first}
	for i := 1; i < count; i++ {
		numbers = append(numbers, first+(last-first)*float32(i)/float32(count-1))
	}
	return numbers
}

// peakAt tries the scales that put the weight of largest magnitude at each of these values.
func peakAt(lists ...[]float32) (trials []trial) {
	for _, values := range lists {
		for _, value := range values {
			trials = append(trials, trial{stretch: 1 / value})
		}
	}
	return trials
}

// endsAt tries each pair of places for the least weight and the greatest.
func endsAt(least, greatest []float32) (trials []trial) {
	for _, low := range least {
		for _, high := range greatest {
			trials = append(trials, trial{stretch: 1 / (high - low), shift: low})
		}
	}
	return trials
}

// times tries these multiples of the guessed scale.
func times(stretches ...float32) (trials []trial) {
	for _, stretch := range stretches {
		trials = append(trials, trial{stretch: stretch})
	}
	return trials
}

// The trials reach far beyond the scale that just fits the range, since importance can make clipping cheap.
var (
	planQ4_0  = &plan{trials: peakAt(ramp(-6.8, -10, 8), ramp(6.2, 7.4, 3)), refine: true}
	planQ5_0  = &plan{trials: peakAt(ramp(-12.5, -17.4, 9), ramp(14.6, 15.3, 2)), refine: true}
	planQ4_1  = &plan{trials: endsAt(ramp(-0.6, 0.3, 3), ramp(13.8, 15.6, 4)), refine: true}
	planQ5_1  = &plan{trials: endsAt(ramp(-0.45, 0.8, 3), ramp(29.8, 31.4, 4)), refine: true}
	planIQ4NL = &plan{trials: peakAt(ramp(-102, -144, 5), ramp(102, 126, 3)), refine: true}

	planQ2K   = &plan{trials: endsAt(ramp(-0.7, 0.2, 3), ramp(2.9, 3.7, 3))}
	planQ3K   = &plan{trials: peakAt(ramp(-3.2, -5.4, 5), ramp(2.6, 3.8, 3)), refine: true}
	planQ4K   = &plan{trials: endsAt(ramp(-0.6, 0.2, 3), ramp(14, 15.8, 4)), refine: true}
	planQ5K   = &plan{trials: endsAt(ramp(-0.35, 0.4, 3), ramp(30, 31.6, 4)), refine: true}
	planQ6K   = &plan{trials: peakAt(ramp(-26.3, -32.8, 8)), refine: true}
	planIQ4XS = &plan{trials: peakAt(ramp(-102, -144, 5), ramp(102, 126, 3)), refine: true}

	planIQ1S    = &plan{trials: times(0.75), refine: true, boost: 0.5}
	planIQ1M    = &plan{trials: times(0.75), refine: true, boost: 0.5}
	planIQ2XXS  = &plan{trials: times(0.77, 1.05), refine: true}
	planIQ2XS   = &plan{trials: times(0.72, 0.96, 1.25), refine: true}
	planIQ2S    = &plan{trials: times(0.72, 0.96, 1.25), refine: true}
	planLattice = &plan{trials: times(0.9, 1.2, 1.5), refine: true}
	planIQ3XXS  = &plan{trials: times(0.72, 0.9, 1.1, 1.35), refine: true}
	planIQ3S    = &plan{trials: times(0.76, 0.93, 1.12, 1.36), refine: true}
)
