package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
)

// resultPrinter writes to a buffer that keeps the first error for Flush.
type resultPrinter interface {
	begin(columns []string)
	row(values [][]byte)
	end()
}

type tabPrinter struct{ out *bufio.Writer }

var copyEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

func (p *tabPrinter) begin(columns []string) {
	if len(columns) > 0 {
		fmt.Fprintln(p.out, strings.Join(columns, "\t"))
	}
}

func (p *tabPrinter) row(values [][]byte) {
	texts := make([]string, len(values))
	for i, value := range values {
		if texts[i] = `\N`; value != nil {
			texts[i] = copyEscaper.Replace(string(value))
		}
	}
	fmt.Fprintln(p.out, strings.Join(texts, "\t"))
}

func (*tabPrinter) end() {}

// tablePrinter aligns a page of rows at a time.
type tablePrinter struct {
	out   *bufio.Writer
	rows  [][]string
	width int
}

func (p *tablePrinter) begin(columns []string) {
	if len(columns) == 0 {
		return
	}
	p.width = max(terminalWidth()/len(columns)-2, 8)
	header := make([][]byte, len(columns))
	for i, name := range columns {
		header[i] = []byte(name)
	}
	p.row(header)
}

func (p *tablePrinter) row(values [][]byte) {
	cells := make([]string, len(values))
	for i, value := range values {
		if cells[i] = "NULL"; value != nil {
			cells[i] = cell(string(value), p.width)
		}
	}
	if p.rows = append(p.rows, cells); len(p.rows) == 1000 {
		p.end()
	}
}

func (p *tablePrinter) end() {
	_ = printTable(p.out, "", p.rows) // Flush reports it
	p.rows = nil
}

// jsonPrinter writes {"results": [{"columns": [...], "rows": [[...]]}]}, with values as text.
type jsonPrinter struct {
	out           *bufio.Writer
	results, rows int
}

func (p *jsonPrinter) begin(columns []string) {
	if p.results++; p.results == 1 {
		p.out.WriteString(`{"results": [`)
	} else {
		p.out.WriteString(",")
	}
	p.rows = 0
	fmt.Fprintf(p.out, `{"columns": %s, "rows": [`, compactJSON(columns))
}

func (p *jsonPrinter) row(values [][]byte) {
	texts := make([]*string, len(values))
	for i, value := range values {
		if value != nil {
			texts[i] = new(string(value))
		}
	}
	if p.rows++; p.rows > 1 {
		p.out.WriteString(",")
	}
	fmt.Fprintf(p.out, "\n%s", compactJSON(texts))
}

func (p *jsonPrinter) end() { p.out.WriteString("]}") }

func (p *jsonPrinter) close(err error) {
	if p.results == 0 {
		p.out.WriteString(`{"results": [`)
	}
	p.out.WriteString("]")
	if err != nil {
		fmt.Fprintf(p.out, `, "error": %s`, compactJSON(err.Error()))
	}
	p.out.WriteString("}\n")
}

func compactJSON[T string | []string | []*string](value T) []byte {
	raw, _ := json.Marshal(value) //nolint:errchkjson // strings always encode
	return raw
}
