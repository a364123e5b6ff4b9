package step

import "time"

// stopwatch estimates the time that many short calls take by timing some of them, as
// reading the clock twice can cost more than a call does.
type stopwatch struct {
	calls, timed int64
	started      time.Duration // since epoch; 0 if this call is not timed
	sampled      time.Duration
	exact        time.Duration // time that was measured in full
}

// epoch spares a reading of the wall clock, which time.Now would make as well.
var epoch = time.Now()

func (s *stopwatch) start() {
	const every = 31 // odd, so that it does not fall in with a pattern in the input
	if s.calls++; s.calls%every == 1 {
		s.started = time.Since(epoch)
	}
}

func (s *stopwatch) stop() {
	if s.started != 0 {
		s.sampled, s.timed, s.started = s.sampled+time.Since(epoch)-s.started, s.timed+1, 0
	}
}

func (s *stopwatch) total() time.Duration {
	return s.exact + s.sampled/time.Duration(max(s.timed, 1))*time.Duration(s.calls)
}
