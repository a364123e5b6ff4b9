package sqlscript

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

type tokenKind uint8

const (
	tokenSpace   tokenKind = iota // white space or a comment
	tokenWord                     // a keyword, a plain name or a number
	tokenQuoted                   // a string or a quoted name
	tokenDollar                   // a dollar-quoted string
	tokenSign                     // any other character
	tokenUnended                  // a quote or a comment that runs to the end
)

// token is a piece of SQL, as far as telling code from text needs.
type token struct {
	kind   tokenKind
	text   string
	offset int
}

const (
	letter = `A-Za-z_\x{80}-\x{10FFFF}`
	// In E'...', a quote that follows on a later line goes on with the same string.
	escapeBody = `'(?:[^'\\]|\\(?s:.)|'')*'`
	stringGap  = `[ \t\f]*(?:--[^\n\r]*)?[\n\r](?:\s|--[^\n\r]*[\n\r])*`
)

var (
	dollarTag = regexp.MustCompile(`^\$(?:[` + letter + `][\d` + letter + `]*)?\$`)

	lexicon = []struct {
		kind    tokenKind
		pattern *regexp.Regexp
	}{
		{tokenSpace, regexp.MustCompile(`^(?:\s+|--[^\n\r]*)`)},
		{tokenQuoted, regexp.MustCompile(`^(?:[Ee]` + escapeBody + `(?:` + stringGap + escapeBody + `)*|'[^']*'|"[^"]*")`)},
		{tokenUnended, regexp.MustCompile(`^(?:[Ee]?'|")(?s:.*)`)},
		{tokenWord, regexp.MustCompile(`^(?:[` + letter + `][\d$` + letter + `]*|\d+)`)},
	}
)

// tokens cuts sql up as Postgres would. Their texts add up to sql.
func tokens(sql string) iter.Seq[token] {
	return func(yield func(token) bool) {
		for offset := 0; offset < len(sql); {
			kind, size := nextToken(sql[offset:])
			if !yield(token{kind, sql[offset : offset+size], offset}) {
				return
			}
			offset += size
		}
	}
}

func nextToken(sql string) (kind tokenKind, size int) {
	if strings.HasPrefix(sql, "/*") {
		return blockComment(sql)
	}
	if tag := dollarTag.FindString(sql); tag != "" {
		if end := strings.Index(sql[len(tag):], tag); end >= 0 {
			return tokenDollar, end + 2*len(tag)
		}
		return tokenUnended, len(sql)
	}
	for _, entry := range lexicon {
		if text := entry.pattern.FindString(sql); text != "" {
			return entry.kind, len(text)
		}
	}
	return tokenSign, 1
}

// blockComment counts depth, as such comments nest.
func blockComment(sql string) (kind tokenKind, size int) {
	for depth := 0; size+2 <= len(sql); {
		switch sql[size : size+2] {
		case "/*":
			depth, size = depth+1, size+2
		case "*/":
			if depth, size = depth-1, size+2; depth == 0 {
				return tokenSpace, size
			}
		default:
			size++
		}
	}
	return tokenUnended, len(sql)
}

// splitStatements groups tokens by statement, without the semicolons between them
// and the space before each.
func splitStatements(sql string) [][]token {
	var all [][]token
	var current []token
	var parentheses, blocks int // blocks: BEGIN ATOMIC, and each CASE within it, until END
	previous := ""
	for t := range tokens(sql) {
		if t.kind == tokenSpace {
			if current != nil {
				current = append(current, t)
			}
			continue
		}
		word := strings.ToUpper(t.text)
		switch {
		case word == "(":
			parentheses++
		case word == ")":
			parentheses = max(parentheses-1, 0)
		case word == "ATOMIC" && previous == "BEGIN" && strings.EqualFold(current[0].text, "CREATE"), word == "CASE" && blocks > 0:
			blocks++
		case word == "END" && blocks > 0:
			blocks--
		}
		if previous = word; word != ";" || parentheses+blocks > 0 {
			current = append(current, t)
		} else if current != nil {
			all, current = append(all, current), nil
		}
	}
	if current != nil {
		all = append(all, current)
	}
	return all
}

// Code returns the pieces of sql, without its layout and comments.
func Code(sql string) (pieces []string) {
	for t := range tokens(sql) {
		if t.kind != tokenSpace {
			pieces = append(pieces, t.text)
		}
	}
	return pieces
}

// LineComments yields each comment that runs to the end of its line.
func LineComments(sql string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for t := range tokens(sql) {
			if t.kind == tokenSpace && strings.HasPrefix(t.text, "--") && !yield(t.text) {
				return
			}
		}
	}
}

// Outline is a statement's words in upper case, each followed by a space, with a dot for all else.
func Outline(sql string) string { return outline(slices.Collect(tokens(sql))) }

func outline(parts []token) string {
	var words strings.Builder
	for _, t := range parts {
		if t.kind == tokenWord {
			words.WriteString(strings.ToUpper(t.text) + " ")
		} else if t.kind != tokenSpace {
			words.WriteString(". ")
		}
	}
	return words.String()
}
