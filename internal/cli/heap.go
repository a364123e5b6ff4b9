package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// delayFirstCollection lets the heap reach 32 MB, and not 4, before it is first collected.
// A run grows that far at once, and would be collected about eight times on the way.
func delayFirstCollection() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const usual = 100
	if chosen := debug.SetGCPercent(8 * usual); chosen != usual { // by the program around us
		debug.SetGCPercent(chosen)
		return
	}
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
