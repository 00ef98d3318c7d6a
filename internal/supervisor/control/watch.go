package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// This file is the caller's side of watching runs, for `carrel denials` and `carrel top`.

// Denial is something that an agent was refused, or is waiting for.
// It is a line of `carrel denials --json`, so its keys are promised.
type Denial struct {
	Agent string `json:"agent"`
	Run   string `json:"run"`
	Kind  string `json:"kind"`
	// Target, and the parts of Rule and Remedy that quote it, can be text of the agent's choosing.
	Target string `json:"target"`
	Rule   string `json:"rule"`
	Remedy string `json:"remedy"`
	// Count is how often it has been refused, or how many connections wait.
	Count   int  `json:"count"`
	Waiting bool `json:"waiting"`
	// Time is that of the last refusal, or of the question. At Deadline a question's answer is no.
	Time     time.Time `json:"time"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// Update is the state of a run that is being watched.
type Update struct {
	// Agent is without its Allow, which can be long.
	Agent Agent
	// Denials are those since the last Update, and Questions are all that are open. The oldest is first.
	Denials, Questions []Denial `json:",omitempty"`
}

// Watch calls visit with a run's state, and again after each change, until visit
// returns false or ctx ends. It returns ErrGone once the run has ended.
func (a Address) Watch(ctx context.Context, visit func(Update) (more bool)) error {
	line, err := a.Open()
	if err != nil {
		return err
	}
	defer line.conn.Close()
	stopClosing := context.AfterFunc(ctx, func() { line.conn.Close() })
	defer stopClosing()
	// A watch changes nothing, so it may be taken up however late a stopped supervisor continues.
	asked := request{Verb: watch, Expires: time.Now().AddDate(1, 0, 0)}
	if err := json.NewEncoder(line.conn).Encode(asked); err != nil {
		return ErrGone
	}
	for replies := json.NewDecoder(line.conn); ; {
		var answer reply
		err := replies.Decode(&answer)
		switch {
		case ctx.Err() != nil:
			return line.noAnswer()
		case err != nil:
			return ErrGone
		case answer.Update == nil:
			return fmt.Errorf("%s: %s", a.Name, answer.Error)
		}
		update := *answer.Update
		update.identify(line)
		if !visit(update) {
			return nil
		}
	}
}

// identify fills in what the caller knows from the socket.
func (u *Update) identify(line *Line) {
	u.Agent.Name = line.Name
	u.Agent.Run = line.Run
	u.Agent.PID = line.pid
	u.Agent.Answers = true
	for _, list := range [][]Denial{u.Denials, u.Questions} {
		for i := range list {
			list[i].Agent = line.Name
			list[i].Run = line.Run
		}
	}
}

// discoveryInterval is how often WatchAll looks for new runs.
const discoveryInterval = 250 * time.Millisecond

// WatchAll calls watch for each of this user's runs, and for those that start later, each on a
// goroutine of its own, so that one which does not answer delays no other. It returns when ctx ends.
func WatchAll(ctx context.Context, watch func(Address) error) error {
	var watching sync.Map
	for ticks := time.Tick(discoveryInterval); ; {
		all, err := addresses()
		if err != nil {
			return err
		}
		for _, a := range all {
			if _, known := watching.LoadOrStore(a, true); known {
				continue
			}
			go func() {
				// After any other error the run is still there, and would only fail again.
				if err := watch(a); errors.Is(err, ErrGone) {
					watching.Delete(a)
				}
			}()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// Denials returns what some runs were refused, the oldest first, and then what they
// wait for. unanswered has an error for each run that is still there but did not say.
func Denials(ctx context.Context, runs []Address) (all []Denial, unanswered []error) {
	var mutex sync.Mutex
	var denials, questions []Denial
	AskEach(ctx, runs, listWait, func(ctx context.Context, i int) {
		var first Update
		err := runs[i].Watch(ctx, func(u Update) bool {
			first = u
			return false
		})
		mutex.Lock()
		defer mutex.Unlock()
		denials = append(denials, first.Denials...)
		questions = append(questions, first.Questions...)
		if err != nil && !errors.Is(err, ErrGone) {
			unanswered = append(unanswered, err)
		}
	})
	byTime := func(a, b Denial) int { return a.Time.Compare(b.Time) }
	slices.SortStableFunc(denials, byTime)
	slices.SortStableFunc(questions, byTime)
	return append(denials, questions...), unanswered
}
