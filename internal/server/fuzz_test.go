package server

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
)

// Each line gets an answer that is JSON. No method's work is run: only its parameters are read.
func FuzzRequest(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"file.write","params":{"sandbox":"a","path":"b","data":"aGk="}}`)
	f.Add(`{"jsonrpc":"2.0","id":"\ud800","method":"x","params":{"args":["a"],"env":["A=b"],"timeout_ms":1}}`)
	f.Add(`{"id":[],"params":{"profile":{"name":"a"},"caller_env":{"A":"b"}}}`)
	f.Fuzz(func(t *testing.T, line string) {
		r, err := parseRequest([]byte(line))
		if err == nil && r.ID == nil {
			return // a notification
		}
		failures := []error{err}
		if err == nil {
			failures = []error{r.decode(&writeFileParams{}), r.decode(&runParams{}), r.decode(&profileParams{})}
		}
		for _, err := range failures {
			reply := response{Version: rpcVersion, ID: r.ID, Result: bulkResult{rest: map[string]int{"size": 0}}}
			if err != nil {
				reply = response{Version: rpcVersion, ID: r.ID, Error: errorOf(err)}
			}
			if answer := encodeResponse(reply); !json.Valid(answer) {
				t.Errorf("%q is answered with %q", line, answer)
			}
		}
	})
}

// Cutting large data out of a line gives what encoding/json would.
func FuzzLargeData(f *testing.F) {
	const start = `{"jsonrpc":"2.0","method":"m","params":{"path":"a",`
	f.Add(start+`"data": "`, `"}}`)
	f.Add(start+`"data":"`, `","DATA":"aGk="}}`)
	f.Add(`{"jsonrpc":"2.0","method":"m","x":{"data":"`, `"},"params":{"path":"a","data":"aGk="}}`)
	large := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("abc", 4096)))
	f.Fuzz(func(t *testing.T, before, after string) {
		line := []byte(before + large + after)
		r, err := parseRequest(line)
		var got, want writeFileParams
		if err != nil || r.decode(&got) != nil {
			return
		}
		var plain request
		if json.Unmarshal(line, &plain) != nil || plain.decode(&want) != nil || !bytes.Equal(got.Data, want.Data) {
			t.Errorf("between %q and %q, the data is %.20q and not %.20q", before, after, got.Data, want.Data)
		}
	})
}
