package file

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/windrow-batch/windrow/pkg/step"
)

// CheckJSONLines looks at the start of in, and says what it is if it is plainly
// not one JSON object per line. It suits a job's Validate. A few bad lines pass,
// and so does an empty input.
func CheckJSONLines(ctx context.Context, env *step.Env, in Input) error {
	content, err := Open(ctx, env, in, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	head, err := io.ReadAll(io.LimitReader(content, 64<<10))
	if err != nil {
		return err
	}
	head = bytes.TrimSpace(bytes.TrimPrefix(head, byteOrderMark))
	if len(head) == 0 {
		return nil
	}

	what, hint := "no line near its start is a JSON object", "check that it is the right file"
	first, _, _ := bytes.Cut(head, []byte{'\n'})
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")), bytes.IndexByte(head[:min(len(head), 2)], 0) >= 0:
		what, hint = "it is binary, or text in UTF-16", "if it is text, save it as UTF-8"
	case bytes.Contains(first, []byte("}\r{")), bytes.Contains(first, []byte("}\r\r{")):
		what, hint = "its lines end in CR alone, as on an old Mac", `save it with LF line ends, for example with: tr '\r' '\n' < FILE`
	case string(bytes.TrimSpace(first)) == "{":
		what, hint = "its objects are spread over several lines", "put each on one line, for example with: jq -c . FILE"
	case head[0] == '[' && !startsRecord(head):
		what, hint = "it is a JSON array", "put each element on one line, for example with: jq -c '.[]' FILE"
	case startsRecord(head) || head[0] == '{':
		return nil
	case head[0] == '<':
		what, hint = "it is HTML or XML, perhaps the page that a failed download saved", "download it again"
	}
	return step.Hint(fmt.Errorf("%s is not JSON Lines: %s", in.Location, what), hint)
}

// startsRecord reports whether a line of head is an object. In
// an array of one element a line, they end in commas and are not.
func startsRecord(head []byte) bool {
	for line := range bytes.Lines(head) {
		if EachMember(line, func([]byte, Value) {}) == nil {
			return true
		}
		if bytes.HasSuffix(bytes.TrimSpace(line), []byte("},")) {
			return false
		}
	}
	return false
}
