package event

import "slices"

// maxDenials bounds the different denials that a queue remembers.
const maxDenials = 256

// Position is a point in a queue's sequence of denials. The zero value is its start.
type Position uint64

// denials holds the latest of each, oldest first. Count is how often it has happened.
type denials struct {
	recent []denial
	last   Position
}

type denial struct {
	Event
	position Position
}

func (d *denials) add(e Event) {
	d.last++
	i := slices.IndexFunc(d.recent, func(earlier denial) bool {
		return earlier.Target == e.Target && earlier.Kind == e.Kind && earlier.Rule == e.Rule
	})
	if i >= 0 {
		e.Count += d.recent[i].Count
		d.recent = slices.Delete(d.recent, i, i+1)
	} else if len(d.recent) == maxDenials {
		d.recent = slices.Delete(d.recent, 0, 1)
	}
	d.recent = append(d.recent, denial{e, d.last})
}

// Position returns the present, for DenialsSince.
func (q *Queue) Position() Position {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.denials.last
}

// DenialsSince returns the different Blocked events that have happened after a position, oldest first.
// Each has the time of its last occurrence, and the count of all in the run.
func (q *Queue) DenialsSince(since Position) []Event {
	events, _ := q.NewDenials(since)
	return events
}

// NewDenials is DenialsSince, and also returns the position to go on from.
func (q *Queue) NewDenials(since Position) (events []Event, now Position) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, d := range q.denials.recent {
		if d.position > since {
			events = append(events, d.Event)
		}
	}
	return events, q.denials.last
}

// Withdraw forgets the denials of a target that the command has since reached in another
// way, so that no hint blames them for a later failure. The log keeps them.
func (q *Queue) Withdraw(kind Kind, target string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.denials.recent = slices.DeleteFunc(q.denials.recent, func(d denial) bool {
		return d.Kind == kind && d.Target == target
	})
}
