package load

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/windrow-batch/windrow/pkg/file"
)

// jsonNulls is the member in which a record lists those whose null is JSON's own,
// and not SQL's. An export writes it.
const jsonNulls = "$json_null"

// isSQLNull reports whether what a record has for a column of JSON stands for NULL.
// Where the column takes no NULL, null can only be JSON's.
func isSQLNull(document []byte, from *cell, c *column) bool {
	if !from.json || !from.IsNull() || c.NotNull || from.from.name == "$" {
		return false
	}
	var listed []string
	if bytes.Contains(document, []byte(jsonNulls)) {
		_ = file.EachMember(document, func(name []byte, v file.Value) { // it has been checked
			if string(name) == jsonNulls {
				_ = json.Unmarshal(v.Raw, &listed) // anything but a list names no member
			}
		})
	}
	return !slices.Contains(listed, from.from.name)
}
