package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const usualGOGC, raisedGOGC = 100, 800

// delayFirstCollection lets the heap reach 32 MB, and not 4, before it is first collected.
// A run grows that far at once, and would be collected about eight times on the way.
//
// The program around us may have chosen its own GOGC, or do so later. It may also
// hold much already, and that must not be let grow ninefold.
func delayFirstCollection() {
	percent, live := collectorState()
	if os.Getenv("GOGC") != "" || percent != usualGOGC || live > 4<<20 {
		return
	}
	debug.SetGCPercent(raisedGOGC)
	runtime.AddCleanup(new(*int), func(struct{}) { endDelay() }, struct{}{})
}

func endDelay() {
	if percent, _ := collectorState(); percent == raisedGOGC {
		debug.SetGCPercent(usualGOGC)
	}
}

// collectorState returns GOGC, and the bytes that the last collection left.
func collectorState() (percent, live uint64) {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
