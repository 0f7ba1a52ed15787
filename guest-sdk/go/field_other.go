//go:build !wasip1

// Finds fields without the router, under go test.

package router

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

func findField(value []byte, names []string) (string, error) {
	var found json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(value, []byte("\uFEFF")), &found); err != nil {
		return "", fmt.Errorf("the value is not JSON: %w", err)
	}
	for _, name := range names {
		var members map[string]json.RawMessage
		var elements []json.RawMessage
		index, err := strconv.ParseUint(name, 10, 64)
		switch {
		case json.Unmarshal(found, &members) == nil:
			found = members[name]
		case json.Unmarshal(found, &elements) == nil && err == nil && index < uint64(len(elements)):
			found = elements[index]
		default:
			return "", nil
		}
	}
	return string(found), nil
}

func findFields([]string, uint32) string { panic("only the router gives a module batches") }

func unescape(raw string) (text string) {
	_ = json.Unmarshal([]byte(raw), &text) // It is a string that has been checked.
	return text
}
