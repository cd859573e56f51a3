// Package knapsack solves the multiple-choice knapsack: one option of each item, at the least
// cost, within a limit on weight.
package knapsack

import (
	"cmp"
	"slices"
	"sort"
)

// An Option is one way to take an item. Both numbers are finite.
type Option struct{ Weight, Cost float64 }

// beam is how many partial solutions are kept. While no more are undominated, the search is exact.
const beam = 512

// A partial has options for the items so far; the last is option, and the others are its parent's.
type partial struct {
	Option
	option int
	parent *partial
	// bound is the least cost at which it could be finished.
	bound float64
}

// Solve returns the index of each item's option, or false if even the lightest ones weigh more
// than limit. Every item has at least one option.
func Solve(items [][]Option, limit float64) ([]int, bool) {
	fronts, order := make([][]partial, len(items)), make([]int, len(items))
	for i, options := range items {
		for o, option := range options {
			fronts[i] = append(fronts[i], partial{Option: option, option: o})
		}
		fronts[i], order[i] = undominated(fronts[i]), i
	}
	// With the large items first, the small ones fill what is left, and the bound is nearly tight.
	reach := func(i int) float64 { return fronts[i][len(fronts[i])-1].Weight - fronts[i][0].Weight }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(reach(b), reach(a)) })

	rest, kept := newRelaxation(fronts, order), []partial{{}}
	var grown []partial
	for _, item := range order {
		rest.dropFirst()
		grown = grown[:0]
		for _, next := range fronts[item] {
			for p := range kept {
				sum := Option{kept[p].Weight + next.Weight, kept[p].Cost + next.Cost}
				if cost, fits := rest.leastCost(limit - sum.Weight); fits {
					grown = append(grown, partial{sum, next.option, &kept[p], sum.Cost + cost})
				}
			}
		}
		best := undominated(grown)
		slices.SortStableFunc(best, func(a, b partial) int { return cmp.Compare(a.bound, b.bound) })
		kept = slices.Clone(best[:min(len(best), beam)])
	}
	if len(kept) == 0 || limit < kept[0].Weight {
		return nil, false
	}
	chosen, p := make([]int, len(items)), &kept[0]
	for _, item := range slices.Backward(order) {
		chosen[item], p = p.option, p.parent
	}
	return chosen, true
}

// undominated keeps, in place and from the lightest up, those that cost less than all lighter ones.
func undominated(all []partial) []partial {
	slices.SortFunc(all, func(a, b partial) int {
		if a.Weight != b.Weight {
			return cmp.Compare(a.Weight, b.Weight)
		}
		return cmp.Compare(a.Cost, b.Cost)
	})
	kept := all[:0]
	for _, p := range all {
		if len(kept) == 0 || p.Cost < kept[len(kept)-1].Cost {
			kept = append(kept, p)
		}
	}
	return kept
}

// A relaxation is the items yet to be chosen, if each could lie between two of its options.
type relaxation struct {
	// lightest sums the lightest options from each place in the order on.
	lightest []Option
	first    int
	// steps lead along the items' convex hulls, the most rewarding first.
	steps []step
	// corners has the totals before each step, and after the last.
	corners []Option
}

type step struct {
	Option
	place int
}

func (s step) slope() float64 { return s.Cost / s.Weight }

func newRelaxation(fronts [][]partial, order []int) *relaxation {
	r := &relaxation{lightest: make([]Option, len(order)+1)}
	for place, item := range slices.Backward(order) {
		front := fronts[item]
		r.lightest[place] = Option{r.lightest[place+1].Weight + front[0].Weight, r.lightest[place+1].Cost + front[0].Cost}
		var hull []step
		for i, to := range front[1:] {
			s := step{Option{to.Weight - front[i].Weight, to.Cost - front[i].Cost}, place}
			for ; len(hull) > 0 && s.slope() < hull[len(hull)-1].slope(); hull = hull[:len(hull)-1] {
				s.Weight, s.Cost = s.Weight+hull[len(hull)-1].Weight, s.Cost+hull[len(hull)-1].Cost
			}
			hull = append(hull, s)
		}
		r.steps = append(r.steps, hull...)
	}
	slices.SortStableFunc(r.steps, func(a, b step) int { return cmp.Compare(a.slope(), b.slope()) })
	return r
}

func (r *relaxation) dropFirst() {
	r.first++
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool { return s.place < r.first })
	r.corners = append(r.corners[:0], r.lightest[r.first])
	for i, s := range r.steps {
		r.corners = append(r.corners, Option{r.corners[i].Weight + s.Weight, r.corners[i].Cost + s.Cost})
	}
}

func (r *relaxation) leastCost(room float64) (cost float64, fits bool) {
	i := sort.Search(len(r.corners), func(i int) bool { return r.corners[i].Weight > room }) - 1
	switch i {
	case -1:
		return 0, false
	case len(r.steps):
		return r.corners[i].Cost, true
	}
	return r.corners[i].Cost + (room-r.corners[i].Weight)*r.steps[i].slope(), true
}
