package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

func printSetting(ctx context.Context, s *server) error {
	version, settings, err := s.describe(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("Machine:  %s\nPostgres: %s, %s\nSettings: %s\n", describeMachine(), version, s.origin, strings.Join(settings, " "))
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

// printResults prints one race: each round, the medians, and Windrow's ratios to the others.
func printResults(title string, digests []digest, results []result) error {
	if len(results) == 0 {
		return nil
	}
	var rows []string
	for _, d := range digests {
		rows = append(rows, fmt.Sprintf("%s rows in %s", humanize.Comma(d.Rows), d.Table))
	}
	lines := [][]string{{"seconds"}}
	rounds := 0
	for _, r := range results {
		rounds = max(rounds, len(r.rounds))
	}
	for round := range rounds {
		lines[0] = append(lines[0], fmt.Sprintf("round %d", round+1))
	}
	lines[0] = append(lines[0], "median", "peak memory")
	for _, r := range results {
		line := []string{r.name}
		for _, m := range r.rounds {
			line = append(line, fmt.Sprintf("%.3f", m.elapsed.Seconds()))
		}
		line = append(line, make([]string, rounds-len(r.rounds))...)
		lines = append(lines, append(line, fmt.Sprintf("%.3f", r.median().Seconds()), r.describePeaks()))
	}
	for _, ours := range results {
		for _, other := range results {
			if ours.isWindrow() && !other.isWindrow() {
				lines = append(lines, ratioLine(ours, other))
			}
		}
	}

	var text strings.Builder
	fmt.Fprintf(&text, "\n%s\nEvery run left the reference's rows: %s\n\n", title, strings.Join(rows, ", "))
	for _, line := range lines {
		text.WriteString(strings.Join(line, "\t") + "\n")
	}
	text.WriteString("\n")
	for _, r := range results {
		fmt.Fprintf(&text, "%s:\t%s\n", r.name, r.note)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	if _, err := out.Write([]byte(text.String())); err != nil {
		return err
	}
	return out.Flush()
}

func (r result) isWindrow() bool { return r.name == windrowName || r.name == distributedName }

// ratioLine has a ratio per round, and last the ratio of the medians.
func ratioLine(ours, other result) []string {
	line := []string{ours.name + " / " + other.name}
	for round, m := range other.rounds {
		line = append(line, fmt.Sprintf("%.2fx", ours.rounds[round].elapsed.Seconds()/m.elapsed.Seconds()))
	}
	line = append(line, make([]string, len(ours.rounds)-len(other.rounds))...)
	return append(line, fmt.Sprintf("%.2fx", ours.median().Seconds()/other.median().Seconds()), "")
}

// describePeaks gives each process's highest peak over the rounds.
func (r result) describePeaks() string {
	var parts []string
	for i, p := range r.rounds[0].peaks {
		for _, m := range r.rounds {
			p.bytes = max(p.bytes, m.peaks[i].bytes)
		}
		parts = append(parts, p.process+" "+humanize.Bytes(uint64(p.bytes)))
	}
	return strings.Join(parts, ", ")
}
