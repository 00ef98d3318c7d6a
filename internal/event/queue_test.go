package event

import (
	"slices"
	"strconv"
	"testing"
)

func TestABlockedSubscriberHoldsUpNoOneAndMissesNoCount(t *testing.T) {
	const events = 3 * maxBacklog
	q, unblock := NewQueue(nil), make(chan struct{})
	var slow []Event
	q.Subscribe(IsLogged, func(e Event) {
		<-unblock
		slow = append(slow, e)
	})
	counted := 0
	quick := q.Subscribe(IsLogged, func(e Event) { counted += e.Count })
	for i := range events {
		q.Publish(Event{Kind: "dns", Target: strconv.Itoa(i)})
	}
	quick.Flush()
	if counted != events {
		t.Errorf("the quick subscriber counted %d events", counted)
	}
	close(unblock)
	q.Close(Event{Kind: Exit})
	total := 0
	for _, e := range slow {
		total += e.Count
	}
	if total != events+1 || len(slow) > 2*maxBacklog+3 || slow[0].Target != "0" || slow[len(slow)-1].Kind != Exit {
		t.Errorf("the slow subscriber got %d events, which count %d", len(slow), total)
	}
}

func TestASubscriberMayPublishAndExitIsLast(t *testing.T) {
	q := NewQueue(nil)
	var kinds []Kind
	q.Subscribe(IsLogged, func(e Event) {
		kinds = append(kinds, e.Kind)
		if e.Kind != Grant {
			q.Publish(Event{Kind: Grant})
		}
	})
	q.Publish(Event{Kind: Start})
	q.Flush()
	q.Close(Event{Kind: Exit})
	q.Publish(Event{Kind: Read})
	q.Flush()
	if want := []Kind{Start, Grant, Exit}; !slices.Equal(kinds, want) {
		t.Errorf("got %q, want %q", kinds, want)
	}
}

func TestARepeatedDenialCountsForALaterCall(t *testing.T) {
	q := NewQueue(nil)
	deny := func(target string) { q.Publish(Event{Kind: "connect", Target: target, Blocked: true}) }
	deny("a")
	deny("b")
	since := q.Position()
	deny("a")
	if got := q.DenialsSince(since); len(got) != 1 || got[0].Target != "a" || got[0].Count != 2 {
		t.Errorf("got %+v", got)
	}
	for i := range 2 * maxDenials {
		deny(strconv.Itoa(i))
	}
	if got := q.DenialsSince(0); len(got) != maxDenials || got[0].Target != strconv.Itoa(maxDenials) {
		t.Errorf("got %d denials, from %q", len(got), got[0].Target)
	}
}

func TestAWarningIsGivenOnce(t *testing.T) {
	q := NewQueue(nil)
	var heard []string
	q.Subscribe(IsWarning, func(e Event) { heard = append(heard, e.Target) })
	news := []bool{q.Warn("a"), q.Warn(""), q.Warn("a"), q.Warn("b")}
	q.Flush()
	if !slices.Equal(heard, []string{"a", "b"}) || !slices.Equal(news, []bool{true, false, false, true}) {
		t.Errorf("got %q and %v", heard, news)
	}
}
