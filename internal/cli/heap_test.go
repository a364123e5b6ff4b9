package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
)

func TestOnlyTheFirstCollectionIsDelayed(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	percent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	delayFirstCollection()
	for tries := 0; percent() != 100; tries++ {
		if runtime.GC(); tries == 10_000 {
			t.Fatalf("GOGC stays at %d", percent())
		}
	}
	debug.SetGCPercent(50)
	if delayFirstCollection(); percent() != 50 {
		t.Errorf("the program's own GOGC of 50 became %d", percent())
	}
}
