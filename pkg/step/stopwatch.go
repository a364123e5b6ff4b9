package step

import "time"

// stopwatch estimates the time that many short calls take by timing some of them, as
// reading the clock twice can cost more than a call does.
type stopwatch struct {
	calls, timed int64
	started      time.Time
	sampled      time.Duration
	exact        time.Duration // time that was measured in full
}

func (s *stopwatch) start() {
	const every = 31 // odd, so that it does not fall in with a pattern in the input
	if s.calls++; s.calls%every == 1 {
		s.started = time.Now()
	}
}

func (s *stopwatch) stop() {
	if !s.started.IsZero() {
		s.sampled, s.timed, s.started = s.sampled+time.Since(s.started), s.timed+1, time.Time{}
	}
}

func (s *stopwatch) total() time.Duration {
	return s.exact + s.sampled/time.Duration(max(s.timed, 1))*time.Duration(s.calls)
}
