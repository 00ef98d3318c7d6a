package event

import (
	"slices"
	"time"
)

// An agent decides how often things happen, so it must not decide how much is written.
const (
	// burst is how many lines of one kind and verdict can be written at once,
	// and refill is how long it takes to earn another.
	burst  = 1000
	refill = 10 * time.Second
	// quietFor is how long after its last line a repeat is news again.
	quietFor = time.Minute
	// maxRemembered bounds the events whose repeats are recognised.
	maxRemembered = 4 * burst
	// maxOverflowing bounds the rules that are counted apart once a budget is spent.
	maxOverflowing = 256
)

type class struct {
	kind    Kind
	verdict Verdict
}

// subject is what makes one event a repeat of another.
type subject struct {
	class
	target, rule string
}

// tally counts the events of one subject.
type tally struct {
	subject
	total, unwritten int
	// last is the time of the latest event, and written that of the latest line.
	last, written time.Time
}

// count adds an event, and reports whether the total has reached a power of ten.
func (t *tally) count(e Event) (milestone bool) {
	before := t.total
	t.total += e.Count
	t.unwritten += e.Count
	t.last = e.Time
	next := 1
	for next <= before {
		next *= 10
	}
	return t.total >= next
}

// line returns the record for the events that have not been written.
func (t *tally) line() Record {
	r := Record{Time: t.last, Kind: t.kind, Verdict: t.verdict, Target: t.target, Rule: t.rule}
	if t.unwritten > 1 {
		r.Count = t.unwritten
	}
	t.unwritten = 0
	t.written = t.last
	return r
}

// folder folds events into lines. Each kind and verdict has a budget of its own,
// so that a flood of one cannot drown another. Every event is counted in some line by the end.
type folder struct {
	tallies     map[subject]*tally
	overflowing map[subject]*tally
	// spent holds, for each class, the time by which its whole budget is earned back.
	spent map[class]time.Time
}

func newFolder() *folder {
	return &folder{tallies: map[subject]*tally{}, overflowing: map[subject]*tally{}, spent: map[class]time.Time{}}
}

// add returns the lines to write now.
func (f *folder) add(e Event) []Record {
	s := subject{class{e.Kind, verdictOf(e.Allowed)}, e.Target, e.Rule}
	if known := f.tallies[s]; known != nil {
		return f.repeat(known, e)
	}
	first := &tally{subject: s}
	first.count(e)
	if !f.spend(s.class, e.Time) {
		return f.overflow(first, e)
	}
	var lines []Record
	if len(f.tallies) == maxRemembered {
		lines = f.unwritten()
		clear(f.tallies)
	}
	f.tallies[s] = first
	return append(lines, first.line())
}

// repeat writes the 10th, the 100th and so on, and any after a quiet spell.
func (f *folder) repeat(t *tally, e Event) []Record {
	milestone := t.count(e)
	isNews := milestone || e.Time.Sub(t.written) >= quietFor
	if isNews && f.spend(t.class, e.Time) {
		return []Record{t.line()}
	}
	return nil
}

// overflow counts by rule, but still names the first target to meet each rule.
func (f *folder) overflow(first *tally, e Event) []Record {
	key := subject{first.class, manyTargets, e.Rule}
	if f.overflowing[key] == nil && len(f.overflowing) < maxOverflowing {
		f.overflowing[key] = &tally{subject: key}
		return []Record{first.line()}
	}
	if f.overflowing[key] == nil {
		key.rule = manyTargets
	}
	if f.overflowing[key] == nil {
		f.overflowing[key] = &tally{subject: key}
	}
	t := f.overflowing[key]
	if milestone := t.count(e); milestone {
		return []Record{t.line()}
	}
	return nil
}

// spend takes one line from a class's budget, if it has one left.
func (f *folder) spend(of class, now time.Time) bool {
	earnedBack := f.spent[of]
	if earnedBack.Before(now) {
		earnedBack = now
	}
	earnedBack = earnedBack.Add(refill)
	if earnedBack.Sub(now) > burst*refill {
		return false
	}
	f.spent[of] = earnedBack
	return true
}

// unwritten returns the lines for all that is counted but not yet written, oldest first.
func (f *folder) unwritten() (lines []Record) {
	for _, tallies := range []map[subject]*tally{f.tallies, f.overflowing} {
		for _, t := range tallies {
			if t.unwritten > 0 {
				lines = append(lines, t.line())
			}
		}
	}
	slices.SortFunc(lines, func(a, b Record) int { return a.Time.Compare(b.Time) })
	return lines
}
