package top

import (
	"slices"
	"time"
)

// A key must never reach another row than the one that the operator was looking at. So the selection
// is a row's identity and not its position, and it moves by itself only under the rules below.
const (
	// settleTime is how long keys do nothing after the selection has moved by itself.
	settleTime = 500 * time.Millisecond
	// lingerTime is how long a row that has vanished stays selected, and takes the keys that were meant for it.
	lingerTime = 3 * time.Second
)

type selection struct {
	id rowID
	// position is where the row was last seen, among the questions and then the agents.
	position int
	// chosen means that the operator moved here.
	chosen bool
	// answered means that the operator has answered the row's question, and so expects it to go.
	answered bool
	// movedItself and vanished are the times at which those happened, or zero.
	movedItself, vanished time.Time
}

// follow finds the selected row among new rows. It returns its position, or -1 if it is gone.
func (s *selection) follow(rows []row, now time.Time) int {
	position := slices.IndexFunc(rows, func(r row) bool { return r.id() == s.id })
	if position >= 0 {
		s.position = position
		s.vanished = time.Time{}
	} else if s.vanished.IsZero() {
		s.vanished = now
	}
	isFree := s.id == rowID{} || s.answered || now.Sub(s.vanished) >= lingerTime
	switch {
	case len(rows) == 0:
		return -1
	case position < 0 && isFree,
		position >= 0 && !s.chosen && rows[position].question == nil && rows[0].question != nil:
		*s = selection{id: rows[0].id(), movedItself: now}
		return 0
	}
	return position
}

// move goes up or down by a number of rows.
func (s *selection) move(rows []row, by int) {
	if len(rows) == 0 {
		return
	}
	// The row after a vanished one has taken its position.
	if !s.vanished.IsZero() && by > 0 {
		by--
	}
	position := min(max(s.position+by, 0), len(rows)-1)
	*s = selection{id: rows[position].id(), position: position, chosen: true}
}

// isSettled reports whether a key may act on the row.
func (s *selection) isSettled(now time.Time) bool { return now.Sub(s.movedItself) >= settleTime }
