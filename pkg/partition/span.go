package partition

import "github.com/windrow-batch/windrow/pkg/step"

// Span is the numbers from Start up to, but not including, End.
type Span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Size is how many numbers s holds.
func (s Span) Size() int64 { return s.End - s.Start }

// Spans cuts the numbers below total into n spans of near equal size, or into
// fewer if some would be empty.
func Spans(total int64, n int) []Span {
	count := min(int64(max(n, 1)), max(total, 0))
	spans := make([]Span, count)
	start := int64(0)
	for i := range spans {
		end := start + (total-start)/(count-int64(i))
		spans[i], start = Span{start, end}, end
	}
	return spans
}

// ForBytes returns how many partitions suit size bytes of data: exactly as many as
// the run asked for, or else env.Grid, adjusted so that a small input is not cut
// into crumbs and a large one leaves work for workers that join later.
// A large one gets a multiple of env.Grid, so that no partition is left to run alone.
func ForBytes(env *step.Env, size int64) int {
	const smallest, usual = 1 << 20, 64 << 20
	if env.Engine.Settings.Partitions > 0 {
		return env.Grid
	}
	grid := int64(max(env.Grid, 1))
	rounds := (size/usual + grid/2) / grid
	return int(min(max(min(grid, size/smallest), rounds*grid, 1), Max))
}
