package event

import (
	"slices"
	"sync"
	"time"
)

// maxBacklog bounds the events that wait for one subscriber. Further ones are only counted.
const maxBacklog = 16384

// manyTargets is the target of an event or a line that counts events with different targets.
const manyTargets = "*"

// Subscription is one subscriber's place in a Queue. Its fields are guarded by the queue's mutex.
type Subscription struct {
	queue   *Queue
	wants   func(Event) bool
	deliver func(Event)

	backlog []Event
	// delivering is true while a goroutine works on the backlog. An idle sandbox has none.
	delivering bool
	// added and delivered count events. progress is signalled when delivered grows.
	added, delivered int
	progress         sync.Cond
	// overdue is true from a FlushWithin that ran out of time until the subscriber has caught up.
	overdue bool
}

// Subscribe has deliver called, from one goroutine at a time, with each later event that wants accepts.
func (q *Queue) Subscribe(wants func(Event) bool, deliver func(Event)) *Subscription {
	s := &Subscription{queue: q, wants: wants, deliver: deliver}
	s.progress.L = &q.mutex
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.subscriptions = append(q.subscriptions, s)
	return s
}

// IsWarning makes Subscribe deliver only the warnings.
func IsWarning(e Event) bool { return e.Kind == Warning }

// IsLogged makes Subscribe deliver all but the warnings.
func IsLogged(e Event) bool { return e.Kind != Warning }

func (s *Subscription) add(e Event) {
	if !s.wants(e) {
		return
	}
	if len(s.backlog) >= maxBacklog && !e.Kind.isFromOperator() && e.Kind != Warning {
		e = Event{Time: e.Time, Kind: e.Kind, Allowed: e.Allowed, Target: manyTargets, Rule: manyTargets, Count: 1}
		if s.merge(e) {
			return
		}
	}
	s.backlog = append(s.backlog, e)
	s.added++
	if !s.delivering {
		s.delivering = true
		go s.run()
	}
}

// merge counts e in a like event beyond the backlog's bound, if there is one.
func (s *Subscription) merge(e Event) bool {
	beyond := s.backlog[maxBacklog:]
	i := slices.IndexFunc(beyond, func(other Event) bool {
		return other.Target == manyTargets && other.Kind == e.Kind && other.Allowed == e.Allowed
	})
	if i >= 0 {
		beyond[i].Count++
		beyond[i].Time = e.Time
	}
	return i >= 0
}

func (s *Subscription) run() {
	for {
		batch := s.takeBacklog()
		if len(batch) == 0 {
			return
		}
		for _, e := range batch {
			s.deliver(e)
		}
		s.queue.mutex.Lock()
		s.delivered += len(batch)
		s.queue.mutex.Unlock()
		s.progress.Broadcast()
	}
}

func (s *Subscription) takeBacklog() []Event {
	s.queue.mutex.Lock()
	defer s.queue.mutex.Unlock()
	batch := s.backlog
	s.backlog = nil
	s.delivering = len(batch) > 0
	s.overdue = s.overdue && s.delivering
	return batch
}

// Flush waits until the subscriber has had the events so far. It does nothing for nil.
func (s *Subscription) Flush() {
	if s == nil {
		return
	}
	s.queue.mutex.Lock()
	defer s.queue.mutex.Unlock()
	for goal := s.added; s.delivered < goal; {
		s.progress.Wait()
	}
}

// FlushWithin is Flush with a limit. A subscriber that has overrun it is not waited for until it has caught up.
func (s *Subscription) FlushWithin(limit time.Duration) {
	if s == nil {
		return
	}
	s.queue.mutex.Lock()
	defer s.queue.mutex.Unlock()
	goal := s.added
	timer := time.AfterFunc(limit, func() {
		s.queue.mutex.Lock()
		defer s.queue.mutex.Unlock()
		s.overdue = s.overdue || s.delivered < goal
		s.progress.Broadcast()
	})
	defer timer.Stop()
	for s.delivered < goal && !s.overdue {
		s.progress.Wait()
	}
}

// Cancel ends the subscription. Events that are in its backlog are still delivered.
func (s *Subscription) Cancel() {
	q := s.queue
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.subscriptions = slices.DeleteFunc(q.subscriptions, func(other *Subscription) bool { return other == s })
}
