package kernels

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads resolves a requested thread count: zero or less means every core.
func Threads(requested int) int {
	if requested > 0 {
		return requested
	}
	return runtime.GOMAXPROCS(0)
}

// Parallel calls run once for each job in [0, jobs), and returns when all have ended.
// Calls with the same worker, which is below Threads(threads), never overlap,
// so worker can index scratch space.
func Parallel(threads, jobs int, run func(worker, job int)) {
	var next atomic.Int64
	work := func(worker int) {
		for job := int(next.Add(1)) - 1; job < jobs; job = int(next.Add(1)) - 1 {
			run(worker, job)
		}
	}
	var others sync.WaitGroup
	for worker := 1; worker < min(Threads(threads), jobs); worker++ {
		others.Go(func() { work(worker) })
	}
	work(0)
	others.Wait()
}
