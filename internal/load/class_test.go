package load

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestPlainClassAgreesWithTheFullRules(t *testing.T) {
	t.Parallel()
	seeds := []string{
		"0", "-0", "-10", "0.5", "-0.0", "1.234", "123456789012345678", "9223372036854775807", "2024-02-29", "2023-02-28", "0001-12-31",
		"2024-04-30T23:59:59Z", "2024-10-01 09:00", "2024-12-31 19:50:50", "2023-11-30 20:00:00.1-03", "2024-01-31 12:00:00.123456+05:30",
		"note 1", "e5", "a", "True", "FALSE", "abcdef01-2345-6789-abcd-ef0123456789",
	}
	for day := range 12 {
		at := time.Date(2024, time.Month(day+1), day+1, 0, 0, 0, 0, time.UTC)
		seeds = append(seeds, at.Format("Jan 2, 2006"), time.Weekday(day%7).String()+" "+at.Format("2 January 2006"))
	}
	const alphabet = "0123901-.,+: TZe"
	random, plain := rand.New(rand.NewPCG(1, 2)), 0
	for _, spec := range []Spec{{}, {Decimal: "point"}, {Decimal: "comma"}, {DateOrder: "dmy"}, {DateOrder: "mdy", FirstYear: 1950}} {
		s := &scanner{converter: newConverter(&spec)}
		for range 50_000 {
			text, from := []byte(seeds[random.IntN(len(seeds))]), &source{}
			for range random.IntN(3) {
				text = append(text[:len(text):len(text)], '0')[:len(text)+random.IntN(4)/3]
				text[random.IntN(len(text))] = alphabet[random.IntN(len(alphabet))]
			}
			if random.IntN(4) == 0 {
				from.Commas = map[string]bool{"a": true}
			}
			if got, ok := s.plainClass(text, from); ok {
				plain++
				if want, open := s.fieldClass(text, from, "a"); got != want || open != nil {
					t.Fatalf("%q with %+v: class %d, want %d and %v", text, spec, got, want, open)
				}
			}
		}
	}
	if plain < 10_000 {
		t.Errorf("only %d texts were plain", plain)
	}
}
