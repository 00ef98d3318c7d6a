package filter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file makes connections to the hosts of network.ask wait for an answer.
// An answer is a change of the rules (SetRules), or a call of Refuse.

const (
	defaultAskTimeout = time.Minute
	maxAskTimeout     = 24 * time.Hour
	// maxQuestions keeps an agent that asks for many hosts from burying the operator.
	maxQuestions = 16
	// maxWaiting leaves half of the sandbox's connections for the hosts that it may reach.
	maxWaiting = maxConnections / 2
)

// Question is a host that connections are waiting for.
type Question struct {
	// Target is HOST:PORT in its canonical spelling, so it is plain ASCII and a valid rule.
	Target string
	// Rule is the entry of network.ask that matched.
	Rule string
	// Asked is when the first connection came. At Deadline the answer is no.
	Asked, Deadline time.Time
	// Connections counts those that have waited for it.
	Connections int
}

// openQuestion is a Question that all connections to one target share.
type openQuestion struct {
	Question
	target endpoint.Target
	// ctx ends with the question. Its cause is errRulesChanged, or else why the answer is no.
	ctx context.Context
	end context.CancelCauseFunc
}

// questions are a gateway's open questions, the oldest first.
type questions struct {
	mutex sync.Mutex
	open  []*openQuestion
}

var errRulesChanged = errors.New("the rules have changed")

func (r *Rules) addAsk(network profiles.Network) (err error) {
	r.askTimeout = defaultAskTimeout
	if source := network.AskTimeout; source.Value != "" {
		r.askTimeout, err = time.ParseDuration(source.Value)
		if err != nil || r.askTimeout <= 0 || r.askTimeout > maxAskTimeout {
			return source.Origin.Errorf("%q is not a time of up to 24h; write one such as 60s or 5m", source.Value)
		}
	}
	r.ask, err = parseAll(network.Ask, parseReachable)
	return err
}

// Questions returns the open questions, the oldest first.
func (g *Gateway) Questions() (all []Question) {
	g.questions.mutex.Lock()
	defer g.questions.mutex.Unlock()
	for _, q := range g.questions.open {
		if q.ctx.Err() == nil {
			all = append(all, q.Question)
		}
	}
	return all
}

// Refuse answers no to the connections that wait for a Question's target. A later connection
// asks again. The refusals carry reason, if there is one, as they do a text of network.deny_reasons.
func (g *Gateway) Refuse(target, reason string) {
	g.questions.endWhere(answeredNo{clip(reason)}, func(q *openQuestion) bool { return q.Target == target })
}

type answeredNo struct{ reason string }

func (answeredNo) Error() string { return "the answer was no" }

func (all *questions) endWhere(cause error, matches func(*openQuestion) bool) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	for _, q := range all.open {
		if matches(q) {
			q.end(cause)
		}
	}
}

// awaitAnswer calls decide with the current rules. While its decision is to ask about t, it waits for
// an answer and then decides again. It returns the last decision, and the rules that made it.
func (g *Gateway) awaitAnswer(t endpoint.Target, decide func(*Rules) Decision) (Decision, *Rules) {
	for {
		rules := g.rules()
		d := decide(rules)
		if d.askedBy == nil {
			return d, rules
		}
		q, err := g.joinQuestion(t, d.askedBy, rules)
		if err == nil {
			<-q.ctx.Done()
			err = context.Cause(q.ctx)
		}
		if errors.Is(err, context.Canceled) {
			err = errors.New("the sandbox ended before an answer came")
		}
		if !errors.Is(err, errRulesChanged) {
			no, _ := errors.AsType[answeredNo](err)
			return d.deny(fmt.Sprintf("%s: %v", d.askedBy, err), d.Mend).withReason(no.reason), rules
		}
	}
}

// joinQuestion counts one more connection for a target's question, which it opens if there is none.
func (g *Gateway) joinQuestion(t endpoint.Target, askedBy *rule, decidedBy *Rules) (*openQuestion, error) {
	all := &g.questions
	all.mutex.Lock()
	defer all.mutex.Unlock()
	// SetRules ends questions under this lock, after it has replaced the rules. So no answer is missed.
	if g.rules() != decidedBy {
		return nil, errRulesChanged
	}
	all.open = slices.DeleteFunc(all.open, func(q *openQuestion) bool { return q.ctx.Err() != nil })
	waiting := 0
	for _, q := range all.open {
		waiting += q.Connections
	}
	if waiting >= maxWaiting {
		return nil, fmt.Errorf("%d connections are waiting already", maxWaiting)
	}
	if i := slices.IndexFunc(all.open, func(q *openQuestion) bool { return q.target == t }); i >= 0 {
		all.open[i].Connections++
		return all.open[i], nil
	}
	if len(all.open) >= maxQuestions {
		return nil, fmt.Errorf("%d questions are open already", maxQuestions)
	}
	q := g.newQuestion(t, askedBy, decidedBy.askTimeout)
	all.open = append(all.open, q)
	if g.OnQuestion != nil {
		go g.OnQuestion(q.ctx, q.Question)
	}
	return q, nil
}

func (g *Gateway) newQuestion(t endpoint.Target, askedBy *rule, timeout time.Duration) *openQuestion {
	now := time.Now()
	q := &openQuestion{target: t}
	q.Question = Question{
		Target: t.String(), Rule: askedBy.String(), Asked: now, Deadline: now.Add(timeout), Connections: 1,
	}
	q.ctx, q.end = context.WithCancelCause(g.ctx)
	timer := time.AfterFunc(timeout, func() { q.end(fmt.Errorf("no answer came within %s", timeout)) })
	context.AfterFunc(q.ctx, func() { timer.Stop() })
	return q
}
