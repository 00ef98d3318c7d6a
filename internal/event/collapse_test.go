package event

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

func TestEveryEventIsCountedInFewLines(t *testing.T) {
	const events, pace = 200_000, time.Second / 2
	random := rand.New(rand.NewPCG(1, 2))
	c, now := newCollapser(), time.Now()
	var lines []Record
	for range events {
		now = now.Add(pace)
		lines = append(lines, c.add(event{class{"connect", Deny}, strconv.Itoa(random.IntN(1 + random.IntN(50_000))), strconv.Itoa(random.IntN(300))}, now)...)
	}
	counted := 0
	lines = append(lines, c.rest()...)
	for _, line := range lines {
		counted += max(line.Count, 1)
	}
	earned := burst + int(events*pace/refill)
	if counted != events || len(lines) > 2*earned+8*maxOverflowing {
		t.Errorf("%d lines count %d events", len(lines), counted)
	}
}

func TestARepeatAfterAQuietSpellIsWrittenAtOnce(t *testing.T) {
	c, now, e := newCollapser(), time.Now(), event{class{"dns", Deny}, "a.test", ""}
	for i, step := range []struct {
		after time.Duration
		lines int
	}{{0, 1}, {time.Second, 0}, {quietFor, 1}, {time.Second, 0}} {
		if now = now.Add(step.after); len(c.add(e, now)) != step.lines {
			t.Errorf("event %d did not give %d lines", i, step.lines)
		}
	}
}
