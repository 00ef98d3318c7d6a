package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/carrel-sandbox/carrel/filter"
)

// Question is a host of network.ask that connections are waiting for.
type Question struct {
	// Target is HOST:PORT. The agent chose it, but it is plain ASCII and a valid entry of network.allow.
	Target string
	// Rule is the entry of network.ask that matched.
	Rule string
	// Deadline is when the answer becomes no.
	Deadline time.Time
}

// Answer settles a Question.
type Answer struct {
	// Allow allows the host and port for the rest of the run. Otherwise the
	// connections that wait are refused, and a later one asks again.
	Allow bool
	// Reason, if set, is shown with a refusal: to the client inside, and in the log.
	Reason string
}

const (
	byAnswer = "the answer to network.ask"
	// maxAnswers bounds the rules that an agent can add by asking a callback which always says yes.
	maxAnswers = 1024
)

// Questions returns what the sandbox is waiting for, the oldest first. Grant and Revoke answer them.
func (s *Sandbox) Questions() (all []Question) {
	for _, q := range s.walls.gateway.Questions() {
		all = append(all, Question{q.Target, q.Rule, q.Deadline})
	}
	return all
}

// ask is called by the gateway, on a goroutine of its own, for each new question.
func (s *Sandbox) ask(ctx context.Context, q filter.Question) {
	s.watchers.wake()
	context.AfterFunc(ctx, s.watchers.wake)
	if s.config.Ask == nil {
		return
	}
	answer := s.config.Ask(ctx, Question{q.Target, q.Rule, q.Deadline})
	err := s.change(func() error {
		// An answer that comes after the timeout, or after an operator's, must not undo that.
		if ctx.Err() != nil {
			return nil
		}
		if !answer.Allow {
			s.walls.gateway.Refuse(q.Target, answer.Reason)
			return nil
		}
		err := s.allowAsked(q.Target)
		if err != nil {
			s.walls.gateway.Refuse(q.Target, "")
		}
		return err
	})
	if err != nil && !errors.Is(err, ErrNotRunning) {
		s.warn(err.Error())
	}
}

func (s *Sandbox) allowAsked(host string) error {
	if s.answers == maxAnswers {
		return fmt.Errorf("%d hosts have been allowed by answers, so further ones are refused", maxAnswers)
	}
	s.answers++
	return s.grantHost(host, byAnswer)
}
