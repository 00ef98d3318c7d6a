package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestServePassesQuestionsToItsClient(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	c := w.serve()
	port, _ := w.site(nil)
	asking := w.profile(`network: {ask: ["*"], ask_timeout: 3m}`)
	box := c.startSandbox(object{"profile": []string{w.allowing()[1], asking[1]}})
	ask := func(host string) (request, question int) {
		request = c.post("process.run", object{"sandbox": box, "command": "curl -s http://" + host + ":" + port})
		var params struct{ Question int }
		check(t, json.Unmarshal(c.notified("sandbox.question", `"host":"`+host+`","port":`+port).Params, &params))
		return request, params.Question
	}
	ended := func(question int) { c.notified("sandbox.question_ended", fmt.Sprintf(`"question":%d,`, question)) }

	request, question := ask("ok.test")
	c.fails("sandbox.answer", object{"sandbox": box, "question": question}, "")
	c.call("sandbox.answer", object{"sandbox": box, "question": question, "allow": false, "reason": "not yet"}, nil)
	contains(t, string(c.answer(request).Result), "the answer was no: not yet")
	ended(question)
	c.fails("sandbox.answer", object{"sandbox": box, "question": question, "allow": true}, "ended")

	request, question = ask("ok.test")
	c.call("sandbox.answer", object{"sandbox": box, "question": question, "allow": true}, nil)
	contains(t, string(c.answer(request).Result), "hello ok.test")
	c.runs("process.run", object{"sandbox": box, "command": "curl -s http://ok.test:" + port}, 0, "hello ok.test")

	request, question = ask("other.test")
	w.carrel("grant", box, "--allow", "other.test").want(0, "")
	contains(t, string(c.answer(request).Result), "hello other.test")
	ended(question)

	var published struct {
		Port int `json:"host_port"`
	}
	c.call("sandbox.publish", object{"sandbox": box, "ports": "0:3000"}, &published)
	w.carrel("grant", box, "--publish", fmt.Sprint(published.Port, ":3000")).
		want(0, fmt.Sprintf("127.0.0.1:%d\n", published.Port))

	_, question = ask("last.test")
	c.call("sandbox.stop", object{"sandbox": box, "grace_ms": 0}, nil)
	ended(question)
	c.end().succeeds()
}
