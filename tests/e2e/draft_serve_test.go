package e2e

import (
	"encoding/json"
	"testing"
)

func TestServeWorksInADraft(t *testing.T) {
	w := newWorld(t)
	w.sh("mkdir src; echo old >src/file")
	c := w.serve()
	gives := func(method string, params object, parts ...string) {
		t.Helper()
		var result json.RawMessage
		c.call(method, params, &result)
		contains(t, string(result), parts...)
	}
	refuses := func(method string, params object, code int, cause string) {
		t.Helper()
		m := c.answer(c.post(method, params))
		if m.Error == nil || m.Error.Code != code {
			t.Fatalf("%s gave %s and %+v, want the code %d", method, m.Result, m.Error, code)
		}
		contains(t, m.Error.Message, cause)
	}
	const failed, invalidParams = 1, -32602
	original := object{"name": newName()}
	fork := object{"name": newName()}
	box := c.startSandbox(with(original, "draft", true))
	const script = `rename "src", "lib" or die $!; open F, ">lib/file"; print F "new\n"`
	c.runs("process.run", object{"sandbox": box, "args": []string{"perl", "-e", script}}, 0, "")
	c.call("file.write", object{"sandbox": box, "path": "written", "text": "text"}, nil)
	w.prints("ls", "src\n")

	gives("draft.list", object{}, `"in_use":true`)
	gives("draft.diff", with(original, "patch", true), `"path":"written","status":"added"`, `"patch":"ZGlm`)
	checkpoint := with(original, "tag", "one")
	c.call("draft.checkpoint", checkpoint, nil)
	c.call("draft.fork", with(original, "new_name", fork["name"]), nil)
	refuses("draft.rollback", checkpoint, failed, "in use")
	gives("sandbox.stop", object{"sandbox": box}, `"reason":"stop"`)
	c.call("draft.rollback", checkpoint, nil)

	w.file("written", "host's")
	gives("draft.apply", original, `"ok":false`, `"conflicts":[{"path":"written"`)
	forced := with(fork, "force", true)
	refuses("draft.apply", with(forced, "expect", ""), invalidParams, "expect is empty")
	w.prints("ls", "src\nwritten\n")
	gives("draft.apply", forced, `"ok":true`)
	w.prints("ls; cat lib/file written", "lib\nwritten\nnew\ntext")
	c.call("draft.discard", original, nil)
	refuses("draft.diff", original, failed, "no such draft")
}
