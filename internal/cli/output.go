package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// console is stderr. While progress bars are drawn, lines go above them.
type console struct {
	mu  sync.Mutex
	out io.Writer
}

func (c *console) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Write(b)
}

func (c *console) redirect(out io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = out
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

func terminalWidth() int {
	width, _, _ := term.GetSize(int(os.Stdout.Fd())) // 0 if it is not known
	return cmp.Or(width, 80)
}

func printJSON[T any](a *app, value T) error {
	a.printed = true
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// say prints a result that is one sentence for people, or value as JSON.
func say[T any](a *app, value T, format string, args ...any) error {
	if a.json {
		return printJSON(a, value)
	}
	_, err := fmt.Fprintf(a.stdout, format+"\n", args...)
	return err
}

// printable keeps users' text from acting on a terminal. Line ends and tabs stay.
func printable(text string) string { return escapeControls(text, "\n\t") }

// cell is text on one line, cut to width characters.
func cell(text string, width int) string {
	const cut = "..."
	runes := []rune(escapeControls(text[:min(len(text), utf8.UTFMax*(width+1))], ""))
	if len(runes) > width {
		return string(runes[:width-len(cut)]) + cut
	}
	return string(runes)
}

func escapeControls(text, except string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && !strings.ContainsRune(except, r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// printTable aligns rows in columns: to the right where align has an r, else to the left.
func printTable(out io.Writer, align string, rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for i, text := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, text := range row {
			width := -widths[i]
			if i < len(align) && align[i] == 'r' {
				width = widths[i]
			}
			fmt.Fprintf(&line, "%*s  ", width, text)
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	_, err := io.WriteString(out, table.String())
	return err
}

// span words a number of seconds, with no more digits than people care for.
func span(seconds float64) string {
	switch {
	case seconds < 10:
		return fmt.Sprintf("%.2fs", seconds)
	case seconds < 60:
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}

// shellWord quotes a word so that a shell passes it on unchanged.
func shellWord(word string) string {
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
