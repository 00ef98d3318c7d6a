package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestServeWorksInADraft(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir src; echo old >src/file")
	server := w.start(w.host(carrel(), "serve"))
	// call returns the answer's result, or its error.
	call := func(method, format string, args ...any) string {
		t.Helper()
		params := fmt.Sprintf(format, args...)
		server.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`+"\n", method, params))
		for {
			var answer struct{ ID, Result, Error json.RawMessage }
			check(t, json.Unmarshal([]byte(server.line()), &answer))
			if answer.ID != nil {
				return string(answer.Result) + string(answer.Error)
			}
		}
	}
	name, fork := newName(), newName()
	choice := `"weak":true`
	if len(backendFlags) == 2 {
		choice = fmt.Sprintf(`"backend":%q`, backend)
	}
	var box struct{ ID string }
	check(t, json.Unmarshal([]byte(call("sandbox.start", `"name":%q,"draft":true,%s`, name, choice)), &box))
	const script = `rename "src", "lib" or die $!; open F, ">lib/file"; print F "new\n"`
	contains(t, call("process.run", `"sandbox":%q,"args":["perl","-e",%q]`, box.ID, script), `"status":0`)
	contains(t, call("file.write", `"sandbox":%q,"path":"written","text":"text"`, box.ID), "{")
	w.prints("ls", "src\n")

	contains(t, call("draft.list", ""), `"in_use":true`)
	contains(t, call("draft.diff", `"name":%q,"patch":true`, name),
		`"path":"written","status":"added"`, `"patch":"ZGlm`)
	contains(t, call("draft.checkpoint", `"name":%q,"tag":"one"`, name), "{}")
	contains(t, call("draft.fork", `"name":%q,"new_name":%q`, name, fork), "{}")
	contains(t, call("draft.rollback", `"name":%q,"tag":"one"`, name), "in use")
	contains(t, call("sandbox.stop", `"sandbox":%q`, box.ID), `"reason":"stop"`)
	contains(t, call("draft.rollback", `"name":%q,"tag":"one"`, name), "{}")

	w.file("written", "host's")
	contains(t, call("draft.apply", `"name":%q`, name), `"ok":false`, `"conflicts":[{"path":"written"`)
	contains(t, call("draft.apply", `"name":%q,"force":true,"expect":""`, fork), `"code":-32602`, "expect is empty")
	w.prints("ls", "src\nwritten\n")
	contains(t, call("draft.apply", `"name":%q,"force":true`, fork), `"ok":true`)
	w.prints("ls; cat lib/file written", "lib\nwritten\nnew\ntext")
	contains(t, call("draft.discard", `"name":%q`, name), "{}")
	contains(t, call("draft.diff", `"name":%q`, name), "no such draft")
}
