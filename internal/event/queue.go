package event

import (
	"slices"
	"sync"
	"time"
)

// Queue delivers one sandbox's events to its subscribers, in order. Publish never
// waits, and no lock is held while a subscriber runs. So a subscriber may block,
// or act on the sandbox, and holds up neither a refusal nor another subscriber.
type Queue struct {
	fail func(error)

	mutex         sync.Mutex
	subscriptions []*Subscription
	denials       denials
	warned        map[string]bool
	closed        bool
}

// NewQueue returns an empty queue. fail must end the sandbox, and must not wait for that.
func NewQueue(fail func(error)) *Queue { return &Queue{fail: fail} }

// Fail ends a sandbox that can no longer be logged or kept within its rules.
func (q *Queue) Fail(cause error) { q.fail(cause) }

// Publish adds an event, unless the queue is closed.
func (q *Queue) Publish(e Event) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.publish(e)
}

func (q *Queue) publish(e Event) {
	if q.closed {
		return
	}
	e.Time = time.Now()
	e.Count = 1
	if e.Blocked {
		q.denials.add(e)
	}
	for _, s := range q.subscriptions {
		s.add(e)
	}
}

// maxWarnings bounds the different warnings of one run.
const maxWarnings = 1000

// Warn publishes a warning, and reports whether it is news. A repeat is left out.
func (q *Queue) Warn(text string) (news bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if text == "" || q.warned[text] || len(q.warned) == maxWarnings {
		return false
	}
	if q.warned == nil {
		q.warned = map[string]bool{}
	}
	q.warned[text] = true
	q.publish(Event{Kind: Warning, Target: text})
	return true
}

// Flush waits until every subscriber has had the events so far. No subscriber may call it.
func (q *Queue) Flush() {
	q.mutex.Lock()
	subscriptions := slices.Clone(q.subscriptions)
	q.mutex.Unlock()
	for _, s := range subscriptions {
		s.Flush()
	}
}

// Close publishes the last event, and waits until every subscriber has had it.
func (q *Queue) Close(exit Event) {
	q.mutex.Lock()
	q.publish(exit)
	q.closed = true
	q.mutex.Unlock()
	q.Flush()
}
