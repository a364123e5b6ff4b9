package main

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
)

//go:embed chart.svg.tmpl
var chartTemplate string

// The chart's layout, in pixels.
const (
	chartTop   = 62
	rowHeight  = 19
	labelWidth = 550
	peerWidth  = 200 // the length of a bar that is as slow as the best peer
	longestBar = 1.5 * peerWidth
	textWidth  = 150
)

// A chartRow is a heading, or a bar.
type chartRow struct {
	Y              int
	Heading, Label string
	Length, Floor  float64
	Slower, Cut    bool
	Figures        string
}

// drawChart shows each of Windrow's times as a share of the best peer's. A race with no peer is left out.
func drawChart(w io.Writer, sections []section) error {
	var rows []chartRow
	y := chartTop
	for _, sec := range sections {
		heading := sec.name
		for _, e := range sec.entries() {
			peer, ok := e.fastest(contender.isPeer)
			if !ok {
				continue
			}
			if heading != "" {
				rows = append(rows, chartRow{Y: y + rowHeight/3, Heading: heading})
				y, heading = y+rowHeight*4/3, ""
			}
			length := func(r result) float64 { return peerWidth * r.median().Seconds() / peer.median().Seconds() }
			row := chartRow{
				Y: y, Label: e.label(), Length: min(length(e.ours), longestBar), Slower: length(e.ours) > peerWidth, Cut: length(e.ours) > longestBar,
				Figures: fmt.Sprintf("%s s against %s s", seconds(e.ours), seconds(peer)),
			}
			if floor, ok := e.fastest(named(floorName)); ok {
				row.Floor = min(length(floor), longestBar)
			}
			rows, y = append(rows, row), y+rowHeight
		}
	}
	if len(rows) == 0 {
		return errors.New("--chart needs a case in which both Windrow and a peer ran")
	}
	chart, err := template.New("chart").Parse(chartTemplate)
	if err != nil {
		return err
	}
	return chart.Execute(w, struct {
		Rows                             []chartRow
		Width, Height, Top, Left, Bottom int
		Peer, Longest                    float64
	}{rows, labelWidth + longestBar + textWidth, y + rowHeight/2, chartTop, labelWidth, y, peerWidth, longestBar})
}
