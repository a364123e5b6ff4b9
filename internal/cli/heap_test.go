package cli

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func gogc() uint64 {
	percent, _ := collectorState()
	return percent
}

// usualCollector starts a test from the default GOGC.
func usualCollector(t *testing.T) {
	t.Setenv("GOGC", "")
	before := debug.SetGCPercent(usualGOGC)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

func TestOnlyTheFirstCollectionIsDelayed(t *testing.T) {
	usualCollector(t)
	delayFirstCollection()
	for tries := 0; gogc() != usualGOGC; tries++ {
		if runtime.GC(); tries == 10_000 {
			t.Fatalf("GOGC stays at %d", gogc())
		}
	}
}

func TestAProgramKeepsItsOwnGOGC(t *testing.T) {
	usualCollector(t)
	debug.SetGCPercent(50)
	if delayFirstCollection(); gogc() != 50 {
		t.Errorf("a GOGC of 50 became %d at the start", gogc())
	}
	if endDelay(); gogc() != 50 {
		t.Errorf("a GOGC of 50 became %d after the first collection", gogc())
	}
}

func TestALargeHeapIsCollectedAsUsual(t *testing.T) {
	usualCollector(t)
	held := make([]byte, 64<<20)
	runtime.GC()
	if delayFirstCollection(); gogc() != usualGOGC {
		t.Errorf("with %d bytes held, GOGC became %d", len(held), gogc())
	}
	runtime.KeepAlive(held)
}
