package export

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

func TestIntegersPrintAsStrconvDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for i := range uint64(20_000) {
		for _, n := range []uint64{i, i * 10_000, i*1e8 - 1, random.Uint64() >> random.IntN(64)} {
			if got := string(appendUint([]byte("x"), n)); got != "x"+strconv.FormatUint(n, 10) {
				t.Fatalf("%d is printed as %s", n, got)
			}
		}
	}
}

func TestPlainFloatsPrintAsStrconvDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 6))
	for range 100_000 {
		few := float64(random.Int64N(1 << random.IntN(54)))
		for _, v := range []float64{math.Ldexp(1+random.Float64(), random.IntN(64)-14), -few / math.Pow10(random.IntN(20)), math.Ldexp(few, -random.IntN(60))} {
			for f, v := range map[*floats]float64{&float8: v, &float4: float64(float32(v))} {
				if math.Abs(v) < f.least || math.Abs(v) >= f.limit {
					continue
				}
				if got, want := string(f.appendPlain(nil, v)), strconv.FormatFloat(v, 'f', -1, f.size); got != want {
					t.Fatalf("%s of %d bits is printed as %s", want, f.size, got)
				}
			}
		}
	}
}

func TestEveryDayOfACalendarCycle(t *testing.T) {
	t.Parallel()
	for days := -75_000; days < 75_000; days++ {
		want := time.Date(2000, time.January, 1+days, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
		if got, bc := appendDay(nil, int64(days)); string(got) != want || bc {
			t.Fatalf("%s is printed as %s", want, got)
		}
	}
}

func TestEveryByteIsEscapedWhereverItStands(t *testing.T) {
	t.Parallel()
	for size := 1; size < 20; size++ {
		for at := range size {
			for c := range byte(128) {
				text := bytes.Repeat([]byte("a"), size)
				text[at] = c
				var back string
				if err := json.Unmarshal(appendString(nil, text), &back); err != nil || back != string(text) {
					t.Fatalf("%q is read back as %q: %v", text, back, err)
				}
			}
		}
	}
}
