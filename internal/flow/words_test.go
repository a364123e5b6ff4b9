package flow

import (
	"fmt"
	"strings"
	"testing"
)

func TestReadWords(t *testing.T) {
	t.Parallel()
	params := []Param{{Name: "a"}, {Name: "A", OneOf: []string{"up", "UP", "down"}}, {Name: "tags", Type: "text" + ListMark}}
	for words, want := range map[string]string{
		"a=X=y A=UP":    `[["X=y"] ["UP"] []] <nil>`,
		"A=Down":        `[[] ["down"] []] <nil>`,
		"Tags=1 tags=2": `[[] [] ["1" "2"]] <nil>`,
		"a= a=":         `[] parameter a is given twice`,
	} {
		texts, err := ReadWords(params, strings.Fields(words))
		if got := fmt.Sprintf("%q %v", texts, err); got != want {
			t.Errorf("%s gives %s, want %s", words, got, want)
		}
	}
}
