package knapsack

import (
	"math"
	"math/rand/v2"
	"testing"
)

// optimum is the textbook dynamic program, for whole weights.
func optimum(items [][]Option, limit int) float64 {
	least := make([]float64, limit+1)
	for _, options := range items {
		next := make([]float64, limit+1)
		for room := range next {
			next[room] = math.Inf(1)
			for _, o := range options {
				if int(o.Weight) <= room {
					next[room] = min(next[room], least[room-int(o.Weight)]+o.Cost)
				}
			}
		}
		least = next
	}
	return least[limit]
}

func checkSolve(t *testing.T, items [][]Option, limit int, tolerance float64) {
	t.Helper()
	want := optimum(items, limit)
	chosen, ok := Solve(items, float64(limit))
	if ok == math.IsInf(want, 1) {
		t.Fatalf("limit %d: solved is %v, but the optimum is %v", limit, ok, want)
	}
	var total Option
	for i, o := range chosen {
		total.Weight, total.Cost = total.Weight+items[i][o].Weight, total.Cost+items[i][o].Cost
	}
	if total.Weight > float64(limit) || total.Cost > want*(1+tolerance) {
		t.Fatalf("limit %d: got %+v, and the optimum costs %v", limit, total, want)
	}
}

func TestSmallProblemsAreSolvedExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		items := make([][]Option, random.IntN(8))
		for i := range items {
			for range 1 + random.IntN(5) {
				items[i] = append(items[i], Option{float64(random.IntN(20)), float64(random.IntN(20))})
			}
		}
		checkSolve(t, items, random.IntN(100), 0)
	}
}

// One item is as large as all others together, as a small model's embedding may be.
func TestModelSizedProblemsAreSolvedWithinATenthOfAPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	items, total := make([][]Option, 100), 0
	for i := range items {
		size, sensitivity := 1+random.IntN(9), math.Exp(random.NormFloat64())
		if i == 50 {
			size, sensitivity = 500, 100
		}
		total += size
		for _, halfBits := range []int{4, 5, 7, 9, 11, 13, 17, 32} {
			cost := sensitivity * math.Exp2(-float64(halfBits)) * (1 + random.Float64())
			items[i] = append(items[i], Option{float64(size * halfBits), cost})
		}
	}
	for _, halfBits := range []float64{3.9, 4, 6.1, 8, 12.3} {
		checkSolve(t, items, int(halfBits*float64(total)), 0.001)
	}
}
