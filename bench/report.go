package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

func printSetting(ctx context.Context, s *server) error {
	version, settings, err := s.describe(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("- Machine: %s\n- Postgres: %s, %s\n- Settings: `%s`\n", describeMachine(), version, s.origin, strings.Join(settings, " "))
	return nil
}

// describeMachine leaves out what the system does not tell through /proc.
func describeMachine() string {
	facts := []string{runtime.GOOS + "/" + runtime.GOARCH, fmt.Sprintf("%d cores", runtime.NumCPU())}
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		facts = append(facts, model)
	}
	if memory, err := humanize.ParseBytes(strings.Replace(procField("/proc/meminfo", "MemTotal"), "kB", "KiB", 1)); err == nil {
		facts = append(facts, humanize.IBytes(memory)+" of memory")
	}
	return strings.Join(append(facts, runtime.Version()), ", ")
}

func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)$`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

// An entry is a line of a table or a bar of the chart: one of Windrow's results, in its race.
type entry struct {
	outcome
	ours result
}

func (sec section) entries() (entries []entry) {
	for _, o := range sec.outcomes {
		for _, r := range o.results {
			if r.isWindrow() {
				entries = append(entries, entry{o, r})
			}
		}
	}
	return entries
}

func (e entry) label() string {
	if e.ours.way != "" {
		return e.title + ", " + e.ours.way
	}
	return e.title
}

// markdown has the medians, Windrow's ratios to the floor and to the best peer, and how each contender went about it.
func (sec section) markdown() string {
	var others, notes []string
	for _, o := range sec.outcomes {
		for _, r := range o.results {
			if !r.isWindrow() && !slices.Contains(others, r.name) {
				others = append(others, r.name)
			}
			var times []string
			for _, m := range r.rounds {
				times = append(times, fmt.Sprintf("%.3f", m.elapsed.Seconds()))
			}
			notes = append(notes, fmt.Sprintf("- %s, %s (%s s): %s\n", o.name, r.name, strings.Join(times, ", "), r.note))
		}
	}
	if len(notes) == 0 {
		return ""
	}
	lines := [][]string{slices.Concat([]string{"Case", "Work", "Windrow"}, others, []string{"Windrow / floor", "Speed-up on best peer", "Peak memory"})}
	for _, e := range sec.entries() {
		line := []string{"`" + e.name + "`", e.label(), seconds(e.ours)}
		for _, name := range others {
			other, _ := e.fastest(named(name))
			line = append(line, seconds(other))
		}
		floor, _ := e.fastest(named(floorName))
		peer, _ := e.fastest(contender.isPeer)
		lines = append(lines, append(line, ratio(e.ours, floor), ratio(peer, e.ours), e.ours.describePeaks()))
	}
	return fmt.Sprintf("\n## %s\n\nMedian seconds. Every run left the reference's rows.\n\n%s\n%s", sec.name, markdownTable(lines), strings.Join(notes, ""))
}

// scalingMarkdown compares two runs of a suite, the second on inputs that are growth times as large.
func scalingMarkdown(small, large section) string {
	lines := [][]string{{"Case", "Work", "Seconds", fmt.Sprintf("At %d times", growth), "Ratio", "Peak memory", fmt.Sprintf("At %d times", growth)}}
	for i, o := range small.outcomes {
		for j, r := range o.results {
			grown, label := large.outcomes[i].results[j], o.title
			if r.name != windrowName {
				label += ": " + r.name
			}
			lines = append(lines, []string{"`" + o.name + "`", label, seconds(r), seconds(grown), ratio(grown, r), r.describePeaks(), grown.describePeaks()})
		}
	}
	return fmt.Sprintf("\n## %s, scaling\n\n%s", small.name, markdownTable(lines))
}

// markdownTable aligns all but the first two columns to the right.
func markdownTable(lines [][]string) string {
	var text strings.Builder
	for i, line := range lines {
		if text.WriteString("| " + strings.Join(line, " | ") + " |\n"); i == 0 {
			text.WriteString("|---|---|" + strings.Repeat("---:|", len(line)-2) + "\n")
		}
	}
	return text.String()
}

// seconds is empty for a contender that did not run, and so is a ratio with it.
func seconds(r result) string {
	if r.rounds == nil {
		return ""
	}
	return fmt.Sprintf("%.2f", r.median().Seconds())
}

func ratio(a, b result) string {
	if a.rounds == nil || b.rounds == nil {
		return ""
	}
	return fmt.Sprintf("%.2f", a.median().Seconds()/b.median().Seconds())
}

// describePeaks gives each process's highest peak over the rounds.
func (r result) describePeaks() string {
	var parts []string
	for i, p := range r.rounds[0].peaks {
		for _, m := range r.rounds {
			p.bytes = max(p.bytes, m.peaks[i].bytes)
		}
		part := humanize.Bytes(uint64(p.bytes))
		if len(r.rounds[0].peaks) > 1 {
			part = p.process + " " + part
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
