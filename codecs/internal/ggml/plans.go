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

func newPlan(trials []trial, boost float64, refinements ...float32) *plan {
	return &plan{trials: trials, refinements: refinements, floor: 1.0 / 64, emphasis: 0.3, boost: boost}
}

var (
	planQ4_0  = newPlan(peakAt(ramp(-6.8, -9.2, 9), ramp(6.4, 7.6, 3)), 0)
	planQ5_0  = newPlan(peakAt(ramp(-14.4, -17, 9), ramp(14.4, 15.3, 3)), 0)
	planQ4_1  = newPlan(endsAt(ramp(-0.6, 0.3, 3), ramp(14.4, 15.6, 4)), 0, 0)
	planQ5_1  = newPlan(endsAt(ramp(-0.4, 0.4, 3), ramp(30.3, 31.5, 4)), 0, 0)
	planIQ4NL = newPlan(peakAt(ramp(-107, -142, 6), ramp(101, 125, 4)), 0)

	planQ2K   = newPlan(endsAt(ramp(-0.5, 0.1, 3), ramp(2.9, 3.5, 3)), 0.5, 0)
	planQ3K   = newPlan(peakAt(ramp(-3.2, -4.8, 6), ramp(2.8, 3.4, 2)), 0.5, 0)
	planQ4K   = newPlan(endsAt(ramp(-0.6, 0.3, 3), ramp(14.4, 15.6, 4)), 0.5, 0)
	planQ5K   = newPlan(endsAt(ramp(-0.4, 0.4, 3), ramp(30.3, 31.5, 4)), 0.5, 0)
	planQ6K   = newPlan(peakAt(ramp(-28.5, -32.4, 12)), 0.5)
	planIQ4XS = newPlan(peakAt(ramp(-107, -142, 6), ramp(101, 125, 4)), 0.5, 0)

	planIQ1S   = newPlan(times(1), 0.5, 0)
	planIQ1M   = newPlan(times(1), 0.5, 0)
	planIQ2XXS = newPlan(times(0.85, 1, 1.15), 0.5, 0)
	planIQ2XS  = newPlan(times(0.85, 1, 1.15), 0.5, 0)
	planIQ2S   = newPlan(times(0.85, 1, 1.15), 0.5, 0)
	planIQ3XXS = newPlan(times(0.85, 0.95, 1.05, 1.15), 0.5, 0)
	planIQ3S   = newPlan(times(0.85, 0.95, 1.05, 1.15), 0.5, 0)
)
