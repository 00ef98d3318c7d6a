package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

type object = map[string]any

func with(base object, key string, value any) object {
	params := maps.Clone(base)
	params[key] = value
	return params
}

// rpcClient talks to one `carrel serve`.
type rpcClient struct {
	*running
	lastID int
	// unread are the messages that came while another was awaited.
	unread []rpcMessage
}

type rpcMessage struct {
	ID     *int
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
		Data    struct{ Kind, Remedy, Errno string }
	}
}

func (w *world) serve() *rpcClient { return &rpcClient{running: w.start(w.host(carrel(), "serve"))} }

// post sends a request, and returns its id.
func (c *rpcClient) post(method string, params any) int {
	c.lastID++
	line, err := json.Marshal(object{"jsonrpc": "2.0", "id": c.lastID, "method": method, "params": params})
	check(c.w, err)
	c.send(string(line) + "\n")
	return c.lastID
}

func (c *rpcClient) next(wanted func(rpcMessage) bool) rpcMessage {
	c.w.Helper()
	for {
		if i := slices.IndexFunc(c.unread, wanted); i >= 0 {
			m := c.unread[i]
			c.unread = slices.Delete(c.unread, i, i+1)
			return m
		}
		var m rpcMessage
		check(c.w, json.Unmarshal([]byte(c.line()), &m))
		c.unread = append(c.unread, m)
	}
}

func (c *rpcClient) answer(id int) rpcMessage {
	c.w.Helper()
	return c.next(func(m rpcMessage) bool { return m.ID != nil && *m.ID == id })
}

// notified waits for a notification whose parameters hold some text.
func (c *rpcClient) notified(method, text string) rpcMessage {
	c.w.Helper()
	return c.next(func(m rpcMessage) bool { return m.Method == method && strings.Contains(string(m.Params), text) })
}

func (c *rpcClient) call(method string, params, result any) {
	c.w.Helper()
	m := c.answer(c.post(method, params))
	if m.Error != nil {
		c.w.Fatalf("%s: %+v", method, *m.Error)
	}
	if result != nil {
		check(c.w, json.Unmarshal(m.Result, result))
	}
}

func (c *rpcClient) fails(method string, params any, kind string) rpcMessage {
	c.w.Helper()
	m := c.answer(c.post(method, params))
	if m.Error == nil || m.Error.Data.Kind != kind {
		c.w.Fatalf("%s gave %s and %+v, want an error of the kind %s", method, m.Result, m.Error, kind)
	}
	return m
}

func (c *rpcClient) startParams(more object) object {
	params := object{"name": newName(), "profile": object{"filesystem": object{"write": []string{"."}, "read": []string{probe()}}}}
	if slices.Contains(backendFlags, "--weak") {
		params["weak"] = true
	} else {
		params["backend"] = backend
	}
	maps.Copy(params, more)
	return params
}

func (c *rpcClient) startSandbox(more object) string {
	c.w.Helper()
	var started struct{ ID string }
	c.call("sandbox.start", c.startParams(more), &started)
	return started.ID
}

func (c *rpcClient) runs(method string, params object, status int, stdout string) execOutcome {
	c.w.Helper()
	var got execOutcome
	c.call(method, params, &got)
	if got.Status != status || got.Stdout != stdout {
		c.w.Errorf("%v gave %+v, want %d and %q", params["command"], got, status, stdout)
	}
	return got
}

type readOutput struct {
	Chunks []struct {
		Stream string
		Data   []byte
	}
	Dropped int
	EOF     bool
}

func (c *rpcClient) startProcess(params object) object {
	c.w.Helper()
	var started struct{ Process int }
	c.call("process.start", params, &started)
	return object{"sandbox": params["sandbox"], "process": started.Process}
}

// readUntil reads a process's output up to some text, or with "" to its end.
func (c *rpcClient) readUntil(process object, text string) (all string, dropped int) {
	c.w.Helper()
	for text == "" || !strings.Contains(all, text) {
		var got readOutput
		c.call("process.read", process, &got)
		for _, chunk := range got.Chunks {
			all += string(chunk.Data)
		}
		dropped += got.Dropped
		if got.EOF {
			contains(c.w, all, text)
			break
		}
	}
	return all, dropped
}

func (c *rpcClient) waits(process object, status int) {
	c.w.Helper()
	c.runs("process.wait", process, status, "")
}
