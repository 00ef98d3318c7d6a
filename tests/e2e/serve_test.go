package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestServeHoldsSandboxesApart(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	port, _ := w.site(nil)
	alice := c.startSandbox(object{
		"profile": []string{"default", w.allowing("1")[1]}, "cwd": w.folder("../alice"), "env": object{"A": "a"}, "events": true,
	})
	bob := c.startSandbox(object{"cwd": w.path("../bob")})
	c.runs("process.run", object{"sandbox": alice, "command": `echo $A $B > note; cat note -`, "env": object{"B": "b"}, "stdin": "in"}, 0, "a b\nin")
	c.runs("process.run", object{"sandbox": bob, "args": []string{probe(), "read ../alice/note"}}, 0, absent+"\n")
	c.runs("process.run", object{"sandbox": bob, "command": `printf '\377\0abc'`, "encoding": "base64", "max_output": 3}, 0, "/wBh")

	fetch := object{"sandbox": alice, "command": "curl -sf http://ok.test:" + port}
	if denials := c.runs("process.run", fetch, 22, "").Denials; len(denials) != 1 {
		t.Errorf("the denials are %v", denials)
	}
	c.notified("sandbox.event", `"target":"ok.test:`+port+`","allowed":false`)
	c.call("sandbox.grant", object{"sandbox": alice, "allow": []string{"ok.test:" + port}}, nil)
	c.runs("process.run", fetch, 0, "hello ok.test")
	c.call("sandbox.revoke", object{"sandbox": alice, "allow": []string{"ok.test:" + port}}, nil)
	c.runs("process.run", fetch, 22, "")

	c.call("sandbox.stop", object{"sandbox": alice}, nil)
	c.notified("sandbox.ended", alice)
	c.fails("process.run", fetch, "ended")
	c.runs("process.run", object{"sandbox": bob, "command": "echo alive"}, 0, "alive\n")
	refusal := c.fails("sandbox.start", object{"profile": object{"filesystem": object{"read": []string{"/missing"}}}}, "refused")
	contains(t, refusal.Error.Data.Remedy, "create it")
	c.end().succeeds()
}

func TestServeSurvivesBadLines(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	id := c.startSandbox(nil)
	run := func(params string) string {
		return `{"jsonrpc":"2.0","id":0,"method":"process.run","params":` + params + `}`
	}
	for line, code := range map[string]int{
		`{"jsonrpc":`:                      -32700,
		"\x00\xff":                         -32700,
		strings.Repeat("[", 100_000):       -32700,
		`[]`:                               -32600,
		`7`:                                -32600,
		`{"id":0,"method":"sandbox.list"}`: -32600,
		strings.Repeat("x", 17<<20):        -32600,
		`{"jsonrpc":"2.0","id":{},"method":"sandbox.list"}`:             -32600,
		`{"jsonrpc":"2.0","id":0,"method":"no.such"}`:                   -32601,
		run("{\"command\":\"caf\xe9\"}"):                                -32700,
		run(`[1]`):                                                      -32602,
		run(`{"sandbox":"` + id + `"}`):                                 -32602,
		run(`{"sandbox":"` + id + `","args":["true"],"timeout":1}`):     -32602,
		run(`{"sandbox":"` + id + `","args":["true"],"timeout_ms":-1}`): -32602,
		run(`{"sandbox":"` + id + `","args":["a\u0000"]}`):              1,
	} {
		c.send(line + "\n")
		if got := c.next(func(m rpcMessage) bool { return m.Method == "" }); got.Error == nil || got.Error.Code != code {
			t.Errorf("%.60q gave %+v, want the code %d", line, got.Error, code)
		}
	}
	c.send("\r\n\ufeff" + `[{"jsonrpc":"2.0","method":"sandbox.list"},{"jsonrpc":"2.0","id":"a","method":"server.version"}]` + "\r\n")
	contains(t, c.line(), `[{"jsonrpc":"2.0","id":"a","result":{"protocol":1,`)
	c.runs("process.run", object{"sandbox": id, "command": "echo alive"}, 0, "alive\n")
}

func TestServeStreamsWithBackPressure(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	id := c.startSandbox(nil)
	const size = 3_000_000
	flood := object{"sandbox": id, "command": fmt.Sprintf(`head -c %d /dev/zero; echo > "$MARK"`, size)}
	waiting := c.startProcess(with(flood, "env", object{"MARK": "waiting"}))
	dropping := c.startProcess(with(with(flood, "env", object{"MARK": "dropping"}), "overflow", "drop"))
	c.waits(dropping, 0)
	if w.exists("waiting") {
		t.Error("a command that no one reads was not held back")
	}
	if kept, dropped := c.readUntil(dropping, ""); len(kept) > 256<<10 || len(kept)+dropped != size {
		t.Errorf("%d bytes were kept, and %d dropped", len(kept), dropped)
	}
	if all, dropped := c.readUntil(waiting, ""); len(all) != size || dropped != 0 {
		t.Errorf("%d bytes came, and %d were dropped", len(all), dropped)
	}

	cat := c.startProcess(object{"sandbox": id, "args": []string{"cat"}, "stdin": true})
	for i := range 20 {
		c.post("process.write", with(cat, "text", fmt.Sprint(i, " ")))
	}
	c.post("process.write", with(cat, "close", true))
	if all, _ := c.readUntil(cat, ""); all != "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 " {
		t.Errorf("the writes came as %q", all)
	}
	c.call("process.release", cat, nil)
	c.fails("process.wait", cat, "ended")
	c.fails("process.start", object{"sandbox": id, "args": []string{"no-such-command"}}, "not_found")
}

func TestServeHasTerminalsSignalsAndCancellation(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	id := c.startSandbox(nil)
	screen := c.startProcess(object{
		"sandbox": id, "command": "stty size; exec " + probe() + " signals", "terminal": object{"rows": 10, "columns": 20},
	})
	c.readUntil(screen, "10 20\r\nwaiting")
	c.call("process.resize", with(with(screen, "rows", 11), "columns", 21), nil)
	c.readUntil(screen, "SIGWINCH")
	c.call("process.write", with(screen, "text", "\x03"), nil)
	c.readUntil(screen, "SIGINT")
	c.call("process.signal", with(screen, "signal", "SIGUSR1"), nil)
	c.readUntil(screen, "SIGUSR1")
	c.call("process.kill", screen, nil)
	c.waits(screen, 137)

	request := c.post("process.run", object{"sandbox": id, "command": "echo $$ > new; mv new pid; exec sleep 600"})
	w.eventually("the command", func() bool { return w.exists("pid") })
	alive := object{"sandbox": id, "command": "kill -0 $(cat pid) 2> /dev/null"}
	c.runs("process.run", alive, 0, "")
	c.call("request.cancel", object{"id": request}, nil)
	if m := c.answer(request); m.Error == nil || m.Error.Data.Kind != "cancelled" {
		t.Errorf("got %s and %+v", m.Result, m.Error)
	}
	w.eventually("the command end", func() bool {
		var got execOutcome
		c.call("process.run", alive, &got)
		return got.Status == 1
	})
}

func TestServeMovesFiles(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	docs := w.folder("../docs")
	id := c.startSandbox(object{"profile": object{"filesystem": object{"write": []string{"."}, "read": []string{docs}}}})
	at := func(path string) object { return object{"sandbox": id, "path": path} }
	data := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	c.call("file.write", with(with(at("~/a/b/file"), "data", data), "mode", 0o700), nil)
	c.call("file.write", with(with(at("~/a/b/file"), "text", "end"), "append", true), nil)
	var read struct {
		Data []byte
		Size int
		EOF  bool
	}
	c.call("file.read", with(at("~/a/b/file"), "offset", 1), &read)
	if !bytes.Equal(read.Data, append(data[1:], "end"...)) || read.Size != len(data)+3 || !read.EOF {
		t.Errorf("read %d bytes of %d", len(read.Data), read.Size)
	}
	c.runs("process.run", object{"sandbox": id, "command": "cd ~/a; test -x b/file && ln -s b link && mkfifo fifo"}, 0, "")
	var listed struct {
		Entries []struct{ Name, Type, Target string }
	}
	c.call("file.list", at("~/a"), &listed)
	if got := fmt.Sprint(listed.Entries); got != "[{b folder } {fifo other } {link symlink b}]" {
		t.Errorf("got %s", got)
	}
	contains(t, c.fails("file.read", at("~/a/fifo"), "file").Error.Message, "not a regular file")
	contains(t, c.fails("file.remove", at("~/a"), "file").Error.Data.Errno, "ENOTEMPTY")
	c.call("file.remove", with(at("~/a/link/"), "recursive", true), nil)
	c.call("file.stat", at("~/a/b/file"), nil)
	c.call("file.remove", with(at("~/a"), "recursive", true), nil)
	contains(t, c.fails("file.stat", at("~/a"), "file").Error.Data.Errno, "ENOENT")

	hidden := c.fails("file.read", at(w.file("../secret", "theirs")), "file").Error.Data
	contains(t, hidden.Errno+" "+hidden.Remedy, absent, "filesystem.read")
	contains(t, c.fails("file.write", with(at(docs+"/new"), "text", "x"), "file").Error.Data.Errno, readOnly)
}

func TestAShellKeepsItsState(t *testing.T) {
	w := newWorld(t)
	c := w.serve()
	w.folder("a b")
	w.link("../only-sh/cat", "/bin/cat")
	// The second has no bash on its PATH.
	for _, start := range []object{nil, {"env": object{"PATH": w.path("../only-sh")}}} {
		id := c.startSandbox(start)
		shell := func(command string, status int, stdout string) execOutcome {
			t.Helper()
			return c.runs("shell.run", object{"sandbox": id, "command": command}, status, stdout)
		}
		shell(`cd "a b"; plain="it's"; export shared='two
lines'; unset TMPDIR; umask 077; false`, 1, "")
		shell(`echo "${PWD##*/} $plain ${TMPDIR-unset}"; /bin/sh -c 'echo "$shared,$plain"'; umask`, 0, "a b it's unset\ntwo\nlines,\n0077\n")
		shell("if", 2, "")
		shell("exit 7", 7, "")
		c.runs("shell.run", object{"sandbox": id, "command": "plain=lost; while :; do :; done", "timeout_ms": 100}, 124, "")
		c.runs("shell.run", object{"sandbox": id, "shell": "other", "command": `echo "[$plain]"`}, 0, "[]\n")
		shell(`echo "$plain"; exec 9> lock; /bin/sleep 600 &`, 0, "it's\n")
		if start == nil {
			shell(`greet() { echo "hi $1"; }; alias g=greet; declare -A map=([key]=value); set -o pipefail; cd ..; exit 3`, 3, "")
			shell(`g "${map[key]}"; false | true`, 1, "hi value\n")
		}
		shell(`/bin/mkdir gone; cd gone; /bin/rmdir ../gone`, 0, "")
		shell("echo it ran", map[bool]int{true: 1, false: 2}[start == nil], "")
		c.call("shell.reset", object{"sandbox": id}, nil)
		shell(`echo "[$plain] $PWD"`, 0, "[] "+w.workspace+"\n")
	}
}
