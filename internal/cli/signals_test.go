package cli

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestASecondSignalQuitsButLeavesAStopSomeTime(t *testing.T) {
	t.Parallel()
	for gap, want := range map[time.Duration]time.Duration{0: time.Second, time.Minute: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			signals, began, stopped := make(chan os.Signal, 2), time.Now(), time.Duration(-1)
			signals <- os.Interrupt
			time.AfterFunc(gap, func() { signals <- os.Interrupt })
			awaitQuit(signals, func() { stopped = time.Since(began) })
			if quit := time.Since(began); stopped != 0 || quit != want {
				t.Errorf("with signals %s apart, it stopped after %s and quit after %s; want at once, and %s", gap, stopped, quit, want)
			}
		})
	}
}
