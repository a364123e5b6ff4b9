package repo

import (
	"context"
	"sync"
	"testing"
)

func TestAListenerHearsCallsAndOutlivesItsConnection(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	heard := make(chan struct{}, 10)
	var listening sync.WaitGroup
	listening.Go(func() { f.store.Listen(ctx, func() { heard <- struct{}{} }) })
	defer listening.Wait()
	defer cancel()
	for range 2 {
		<-heard // it is listening
		f.check(f.store.Register(ctx, func(r *Registry) error { return r.CallManagers(ctx) }))
		<-heard
		f.exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN %'`)
	}
}
