package mcp

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzMessage(f *testing.F) {
	f.Add(`{"id":1,"method":"ping"}`)
	f.Add(`{"id":"a","method":"tools/call","params":{"name":"none","arguments":{}}}`)
	f.Add(`{"method":"notifications/cancelled","params":{"requestId":1}}`)
	f.Fuzz(func(t *testing.T, line string) {
		var m message
		_ = json.Unmarshal([]byte(line), &m)
		if _, isTool := findTool(m.Params.Name); isTool || m.Method == "initialize" {
			return // these need a sandbox
		}
		var answer bytes.Buffer
		(&server{out: json.NewEncoder(&answer)}).handle(t.Context(), []byte(line))
		isOneLine := strings.Count(answer.String(), "\n") == 1 && json.Valid(answer.Bytes())
		if !isOneLine && (answer.Len() > 0 || m.ID != nil && m.Method != "notifications/cancelled") {
			t.Errorf("%q is answered with %q", line, answer.String())
		}
	})
}
