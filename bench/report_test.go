package main

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func took(name string, megabytes int64, milliseconds ...time.Duration) result {
	r := result{contender: contender{name: name}}
	for _, ms := range milliseconds {
		r.rounds = append(r.rounds, measurement{ms * time.Millisecond, []peak{{"manager", megabytes * 1e6}}})
	}
	return r
}

var sample = section{"sample", []outcome{
	{"won", "a <b>", []result{took(windrowName, 80, 900, 1000, 5000), took(floorName, 0, 500), took(pgloaderName, 0, 9000), took(psqlName, 0, 4000)}},
	{"lost", "c", []result{took(windrowName, 90, 3000), took(psqlName, 0, 1000)}},
	{"alone", "d", []result{took(windrowName, 70, 100)}},
}}

func TestTablesCompareMediansWithTheBestPeer(t *testing.T) {
	t.Parallel()
	small, large := section{outcomes: sample.outcomes[2:]}, section{outcomes: []outcome{{results: []result{took(windrowName, 75, 950)}}}}
	got := sample.markdown() + scalingMarkdown(small, large)
	for _, want := range []string{
		"| Case | Work | Windrow | floor | pgloader | psql | Windrow / floor | Speed-up on best peer | Peak memory |\n",
		"| `won` | a <b> | 1.00 | 0.50 | 9.00 | 4.00 | 2.00 | 4.00 | 80 MB |\n",
		"| `lost` | c | 3.00 |  |  | 1.00 |  | 0.33 | 90 MB |\n",
		"| `alone` | d | 0.10 | 0.95 | 9.50 | 70 MB | 75 MB |\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestChartScalesBarsToTheBestPeer(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	if err := drawChart(&text, []section{sample}); err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>g>rect"`
		Texts []string `xml:"g>g>text"`
	}
	if err := xml.Unmarshal([]byte(text.String()), &svg); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(svg.Bars), fmt.Sprintf("[{%v} {%v}]", peerWidth/4, longestBar); got != want {
		t.Errorf("bars = %s, want %s", got, want)
	}
	if want := []string{"sample", "a <b>", "1.00 s against 4.00 s", "c", "3.00 s against 1.00 s"}; !slices.Equal(svg.Texts, want) {
		t.Errorf("texts = %q, want %q", svg.Texts, want)
	}
}

func TestCasesAreChosenByName(t *testing.T) {
	t.Parallel()
	picked, err := pickSuites([]string{"upsert", "export", "export-csv"})
	var got []string
	for _, one := range picked {
		for _, c := range one.cases {
			got = append(got, one.name+"/"+c.name)
		}
	}
	if want := []string{"export/export-csv", "export/export-jsonl", "shapes/upsert"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := pickSuites([]string{"upsert", "upsort"}); err == nil || !strings.Contains(err.Error(), `"upsort"`) {
		t.Errorf("an unknown name gave %v", err)
	}
}
