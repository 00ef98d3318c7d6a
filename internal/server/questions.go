package server

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/sandbox"
)

// questions passes one sandbox's questions to the client, and the client's answers back.
type questions struct {
	outbox *outbox

	mutex sync.Mutex
	last  int
	open  map[int]*question
	// closed keeps any notification from following sandbox.ended.
	closed bool
}

type question struct {
	// ctx ends with the question.
	ctx      context.Context
	answer   chan sandbox.Answer
	answered bool
}

type questionParams struct {
	Sandbox  string    `json:"sandbox"`
	Question int       `json:"question"`
	Target   string    `json:"target"`
	Host     string    `json:"host"`
	Port     int       `json:"port"`
	Rule     string    `json:"rule"`
	Deadline time.Time `json:"deadline"`
}

// ask is the sandbox's Config.Ask.
func (all *questions) ask(ctx context.Context, asked sandbox.Question) sandbox.Answer {
	q := &question{ctx: ctx, answer: make(chan sandbox.Answer, 1)}
	number := all.add(q, asked)
	context.AfterFunc(ctx, func() {
		all.mutex.Lock()
		defer all.mutex.Unlock()
		all.end(number)
	})
	select {
	case answer := <-q.answer:
		return answer
	case <-ctx.Done():
		return sandbox.Answer{}
	}
}

// add tells the client of a question, and returns its number.
func (all *questions) add(q *question, asked sandbox.Question) int {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if all.closed {
		return 0
	}
	if all.open == nil {
		all.open = map[int]*question{}
	}
	all.last++
	all.open[all.last] = q
	host, digits, _ := net.SplitHostPort(asked.Target) // the gateway wrote it
	port, _ := strconv.Atoi(digits)
	params := questionParams{
		Question: all.last, Target: asked.Target, Host: host, Port: port, Rule: asked.Rule,
		Deadline: asked.Deadline.UTC(),
	}
	all.outbox.send(func(id string) {
		params.Sandbox = id
		all.outbox.server.notify("sandbox.question", params)
	})
	return all.last
}

// end tells the client once that a question is over. The caller has the mutex.
func (all *questions) end(number int) {
	if all.open[number] == nil {
		return
	}
	delete(all.open, number)
	all.outbox.send(func(id string) {
		all.outbox.server.notify("sandbox.question_ended", map[string]any{"sandbox": id, "question": number})
	})
}

// close ends the questions of a sandbox that has ended.
func (all *questions) close() {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	all.closed = true
	for number := range all.open {
		all.end(number)
	}
}

type answerParams struct {
	inSandbox
	Question int    `json:"question"`
	Allow    *bool  `json:"allow"`
	Reason   string `json:"reason"`
}

func (h *held) answer(_ context.Context, params answerParams) (any, error) {
	if params.Allow == nil {
		return nil, invalidParams("sandbox.answer needs allow, which is true or false")
	}
	h.questions.mutex.Lock()
	defer h.questions.mutex.Unlock()
	q := h.questions.open[params.Question]
	if q == nil || q.answered || q.ctx.Err() != nil {
		return nil, failure("ended", fmt.Sprintf("there is no question %d, or it is over", params.Question))
	}
	q.answered = true
	q.answer <- sandbox.Answer{Allow: *params.Allow, Reason: params.Reason}
	return done{}, nil
}
