package manager

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAWakeSparesOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Manager
		m.Wake() // while Serve is busy,
		m.Wake() // and another must not block
		start := time.Now()
		if m.doze(t.Context()); time.Since(start) > 0 {
			t.Errorf("it dozed for %s after a wake", time.Since(start))
		}
		if m.doze(t.Context()); time.Since(start) == 0 {
			t.Error("it did not doze the next time")
		}
	})
}
