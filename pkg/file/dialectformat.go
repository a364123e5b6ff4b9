package file

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Format says which reader an input needs.
type Format string

// The formats that [DetectFormat] tells apart.
const (
	FormatCSV       Format = "csv"   // read by CSV, whatever the delimiter
	FormatJSONLines Format = "jsonl" // read by Lines
	FormatJSONArray Format = "json"  // read by JSONArray
)

var (
	// A CSV header may begin with a bracket, as in [id],[name], but not like these.
	objectStart = regexp.MustCompile(`^\{\s*(?:"|\}|$)`)
	arrayStart  = regexp.MustCompile(`^\[\s*(?:[{\["]|\]\s*$|$)`)
	markupStart = regexp.MustCompile(`^(?i)<(?:!doctype|\?xml|html)`)
)

// DetectFormat tells the format of in by its content, and by its name where the
// content could be either. It fails on what is plainly none of them.
func DetectFormat(ctx context.Context, env *step.Env, in Input) (Format, error) {
	head, encoding, err := readTextHead(ctx, env, in, "")
	if err != nil {
		return "", err
	}
	head = bytes.TrimLeft(bytes.TrimPrefix(head, byteOrderMark), jsonWhiteSpace)
	extension := formatExtension(in.Location)
	namedJSON := slices.Contains([]string{".json", ".jsonl", ".ndjson"}, extension)
	if !namedJSON && !bytes.ContainsAny(head[:min(len(head), 1)], "{[<") {
		return FormatCSV, nil
	}
	first, rest, _ := bytes.Cut(head, []byte("\n"))
	array := arrayStart.Match(head) || bytes.HasPrefix(head, []byte("[")) && (namedJSON || json.Valid(head) && extension != ".csv")
	switch {
	case markupStart.Match(head):
		return "", step.Hint(fmt.Errorf("%s is HTML or XML, perhaps the page that a failed download saved", in.Location), "download it again")
	case !array && !objectStart.Match(head) && !namedJSON:
		return FormatCSV, nil
	case encoding != "":
		return "", step.Hint(fmt.Errorf("%s is JSON in UTF-16", in.Location), "save it as UTF-8")
	case array && (!json.Valid(first) || len(bytes.TrimSpace(rest)) == 0): // rather than an array on each line
		return FormatJSONArray, nil
	}
	if err := CheckJSONLines(ctx, env, in); err != nil {
		return "", err
	}
	return FormatJSONLines, nil
}

// formatExtension returns the extension of a file's name, under that of its packing.
func formatExtension(location string) string {
	name := strings.ToLower(location)
	for _, packing := range []string{".gz", ".zst", ".zip"} {
		name = strings.TrimSuffix(name, packing)
	}
	return path.Ext(name)
}
