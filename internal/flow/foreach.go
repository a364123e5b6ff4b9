package flow

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
)

// ForEach visits the numbers below n on a few goroutines, for work that waits for
// files. After a failure it begins no more, and returns that of the lowest number.
func ForEach(n int, visit func(i int) error) error {
	return ForEachWith(n, func() func(int) error { return visit })
}

// ForEachWith is ForEach with a visitor for each goroutine, which can so reuse memory.
func ForEachWith(n int, newVisitor func() func(i int) error) error {
	var next atomic.Int64
	var visitors sync.WaitGroup
	failures := make([]error, n)
	for range min(2*runtime.GOMAXPROCS(0), 8, n) {
		visit := newVisitor()
		visitors.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if failures[i] = Guard(func() error { return visit(i) }); failures[i] != nil {
					next.Store(int64(n))
				}
			}
		})
	}
	visitors.Wait()
	return cmp.Or(failures...)
}
