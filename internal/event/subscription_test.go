package event

import (
	"testing"
	"time"
)

func TestAFlushWaitsForAQuickSubscriberAndNotForAStuckOne(t *testing.T) {
	q := NewQueue(func(error) {})
	heard := make(chan Event, 1)
	s := q.Subscribe(IsLogged, func(e Event) { heard <- e })
	q.Publish(Event{Kind: Start})
	s.FlushWithin(time.Hour)
	if len(heard) != 1 {
		t.Fatal("the flush came back before the delivery")
	}
	// The channel is full now, so the subscriber is stuck. Only the first flush waits.
	q.Publish(Event{Kind: Start})
	s.FlushWithin(time.Millisecond)
	s.FlushWithin(time.Hour)
	<-heard
	s.Flush()
}
