package event

import (
	"cmp"
	"maps"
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

	// manyTargets is the target of a line that counts events beyond the budget.
	manyTargets = "*"
)

type class struct {
	kind    Kind
	verdict Verdict
}

type event struct {
	class
	target, rule string
}

// tally counts one event.
type tally struct {
	event
	total, unwritten int
	written          time.Time
}

// collapser turns events into lines. Each kind and verdict has a budget of its
// own, so that a flood of one cannot drown another. Every event is counted in
// some line by the end.
type collapser struct {
	tallies     map[event]*tally
	overflowing map[event]*tally
	// spent holds, for each class, the time by which its whole budget is earned back.
	spent map[class]time.Time
}

func newCollapser() *collapser {
	return &collapser{tallies: map[event]*tally{}, overflowing: map[event]*tally{}, spent: map[class]time.Time{}}
}

// add returns the lines to write now.
func (c *collapser) add(e event, now time.Time) []Record {
	if t := c.tallies[e]; t != nil {
		return c.repeat(t, now)
	}
	if !c.spend(e.class, now) {
		return c.overflow(e, now)
	}
	var lines []Record
	if len(c.tallies) == maxRemembered {
		lines = flush(c.tallies)
	}
	c.tallies[e] = &tally{event: e, total: 1, written: now}
	return append(lines, e.line(1))
}

// repeat writes the 10th, the 100th and so on, and any after a quiet spell.
func (c *collapser) repeat(t *tally, now time.Time) []Record {
	t.total, t.unwritten = t.total+1, t.unwritten+1
	if (isPowerOfTen(t.total) || now.Sub(t.written) >= quietFor) && c.spend(t.class, now) {
		line := t.line(t.unwritten)
		t.unwritten, t.written = 0, now
		return []Record{line}
	}
	return nil
}

// overflow counts by rule, but still names the first target to meet each rule.
func (c *collapser) overflow(e event, now time.Time) []Record {
	key := event{e.class, manyTargets, e.rule}
	if c.overflowing[key] == nil && len(c.overflowing) < maxOverflowing {
		c.overflowing[key] = &tally{event: key, written: now}
		return []Record{e.line(1)}
	}
	if c.overflowing[key] == nil {
		key.rule = manyTargets
		c.overflowing[key] = cmp.Or(c.overflowing[key], &tally{event: key})
	}
	t := c.overflowing[key]
	if t.total, t.unwritten = t.total+1, t.unwritten+1; !isPowerOfTen(t.total) {
		return nil
	}
	line := t.line(t.unwritten)
	t.unwritten = 0
	return []Record{line}
}

func (c *collapser) spend(of class, now time.Time) bool {
	earnedBack := c.spent[of]
	if earnedBack.Before(now) {
		earnedBack = now
	}
	if earnedBack = earnedBack.Add(refill); earnedBack.Sub(now) > burst*refill {
		return false
	}
	c.spent[of] = earnedBack
	return true
}

// rest returns the lines for all that is counted but not yet written.
func (c *collapser) rest() []Record { return append(flush(c.tallies), flush(c.overflowing)...) }

func flush(tallies map[event]*tally) []Record {
	var lines []Record
	for _, t := range slices.SortedFunc(maps.Values(tallies), func(a, b *tally) int { return a.written.Compare(b.written) }) {
		if t.unwritten > 0 {
			lines = append(lines, t.line(t.unwritten))
		}
	}
	clear(tallies)
	return lines
}

func (e event) line(count int) Record {
	r := Record{Kind: e.kind, Verdict: e.verdict, Target: e.target, Rule: e.rule}
	if count > 1 {
		r.Count = count
	}
	return r
}

func isPowerOfTen(n int) bool {
	for n > 1 && n%10 == 0 {
		n /= 10
	}
	return n == 1
}
