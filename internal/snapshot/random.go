package snapshot

// random is a SplitMix64 sequence. Unlike math/rand it inlines, which counts
// at one draw per word, and it is free to reseed for every record.
type random struct{ state uint64 }

func (r *random) next() uint64 {
	r.state += 0x9e3779b97f4a7c15
	z := (r.state ^ r.state>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// below returns a number in [0, n).
func (r *random) below(n int) int { return int(r.next() >> 32 * uint64(n) >> 32) }

// between returns a number in [low, high].
func (r *random) between(low, high int) int { return low + r.below(high-low+1) }

func (r *random) percent(chance int) bool { return r.below(100) < chance }

func pick[T any](r *random, from []T) T { return from[r.below(len(from))] }

// quantiles is a distribution, given by its values at quantileRanks.
type quantiles [len(quantileRanks)]int

// quantileRanks are in thousandths.
var quantileRanks = [...]int{0, 10, 100, 250, 500, 750, 900, 990, 1000}

// draw interpolates between the two quantiles around a random rank.
func (r *random) draw(q *quantiles) int {
	rank, i := r.below(1000), 1
	for quantileRanks[i] <= rank {
		i++
	}
	low, high := quantileRanks[i-1], quantileRanks[i]
	return q[i-1] + (q[i]-q[i-1])*(rank-low)/(high-low)
}
