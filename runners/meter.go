// Package runners does the work: on tensors, on kernels and on whole models.
package runners

// A Meter turns pieces of work into the share of a task that is done. A nil Meter ignores them.
// Model work is counted in multiplications.
type Meter struct {
	// Report hears of every change.
	Report      func(step string, done float64)
	step        string
	done, total float64
}

// Expect adds work to the task.
func (m *Meter) Expect(work float64) {
	if m != nil {
		m.total += work
	}
}

// Step names what is being done now.
func (m *Meter) Step(name string) {
	if m != nil {
		m.step = name
		m.Advance(0)
	}
}

// Advance counts work as done.
func (m *Meter) Advance(work float64) {
	if m != nil && m.total > 0 {
		m.done += work
		m.Report(m.step, min(1, m.done/m.total))
	}
}
