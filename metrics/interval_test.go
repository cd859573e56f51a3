package metrics

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"
)

func holds(e Estimate, truth float64) bool { return *e.Low <= truth && truth <= *e.High }

// logNormal returns window means whose expectation is 1. Their logarithms have the deviation
// sigma, and the correlation rho between neighbours.
func logNormal(random *rand.Rand, n int, sigma, rho float64) []float64 {
	means, state := make([]float64, n), random.NormFloat64()
	for i := range means {
		state = rho*state + math.Sqrt(1-rho*rho)*random.NormFloat64()
		means[i] = math.Exp(sigma*state - sigma*sigma/2)
	}
	return means
}

func TestIntervalsCoverSkewedCorrelatedWindows(t *testing.T) {
	const trials = 4000
	for _, n := range []int{32} {
		for _, c := range []struct{ sigma, rho float64 }{{0.05, 0}, {0.5, 0}, {1, 0}, {0.05, 0.3}, {0.5, 0.3}, {0.05, 0.5}, {0.3, 0.5}, {0.5, 0.5}} {
			random, covered := rand.New(rand.NewPCG(1, 2)), 0.0
			for range trials {
				if holds(Mean(logNormal(random, n, c.sigma, c.rho), 1, Level), 1) {
					covered++
				}
			}
			report := t.Logf
			if covered /= trials; covered < 0.92 || covered > 0.98 {
				report = t.Errorf
			}
			report("%d windows, sigma %g, rho %g: %.1f%%", n, c.sigma, c.rho, 100*covered)
		}
	}
}

func TestTooFewWindowsGiveNoInterval(t *testing.T) {
	sums := []float64{1, 2, 3, 4, 5, 6, 7, 8}
	if e := Mean(sums[:7], 2, Level); e.Value != 2 || e.Low != nil || e.High != nil {
		t.Errorf("7 windows gave %+v", e)
	}
	if e := Mean(sums, 2, Level); e.Low == nil {
		t.Error("8 windows gave no interval")
	}
}

func TestSharesStayInRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var counts []float64
		for _, count := range rapid.SliceOfN(rapid.IntRange(0, 5), MinWindows, 40).Draw(t, "counts") {
			counts = append(counts, float64(count))
		}
		e := Share(counts, 5, Level)
		if ordered := 0 <= *e.Low && holds(e, e.Value) && *e.High <= 1 && *e.Low < *e.High; !ordered {
			t.Fatalf("%g in [%g, %g]", e.Value, *e.Low, *e.High)
		}
	})
}

// Wilson's limits are the chances from which the observed share lies exactly z deviations away.
func TestProportionSolvesWilsonsEquation(t *testing.T) {
	e := Proportion(81, 263, Level)
	for _, p := range []float64{*e.Low, *e.High} {
		if z := math.Abs(e.Value-p) / math.Sqrt(p*(1-p)/263); math.Abs(z-1.959964) > 1e-6 {
			t.Errorf("the limit %g is %g deviations away", p, z)
		}
	}
}

func TestPairedProportionsCover(t *testing.T) {
	const items, trials = 200, 2000
	outcome, covered := distuv.NewCategorical([]float64{0.02, 0.05, 0.93}, rand.NewPCG(3, 4)), 0
	for range trials {
		var seen [3]int
		for range items {
			seen[int(outcome.Rand())]++
		}
		if holds(PairedProportions(seen[0], seen[1], items, Level), -0.03) {
			covered++
		}
	}
	if share := float64(covered) / trials; share < 0.92 || share > 0.98 {
		t.Errorf("covered %g", share)
	}
}

// Two heads or fewer in ten tosses has a chance of 5.5%, and one or none 1.1%.
func TestMedianUsesOrderStatistics(t *testing.T) {
	e := Median([]float64{10, 3, 4, 1, 5, 9, 2, 6, 8, 7})
	if e.Value != 5.5 || *e.Low != 2 || *e.High != 9 {
		t.Errorf("got %g in [%g, %g]", e.Value, *e.Low, *e.High)
	}
	if e := Median([]float64{1, 2, 3, 4, 5}); e.Value != 3 || e.Low != nil {
		t.Errorf("five samples gave %+v", e)
	}
}

func TestSamplesToClearGrowsWithTheSquare(t *testing.T) {
	e := Between(1, 0, 4)
	for limit, want := range map[float64]int{2: 181, 0.5: 81, 5: 0, 1: 1e9 + 1} {
		if got := e.SamplesToClear(limit, 10); got != want {
			t.Errorf("to clear %g takes %d, want %d", limit, got, want)
		}
	}
}
