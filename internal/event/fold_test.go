package event

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestEveryEventIsCountedInFewLines(t *testing.T) {
	const events, pace = 200_000, time.Second / 2
	random := rand.New(rand.NewPCG(1, 2))
	c, now := newFolder(), time.Now()
	var lines []Record
	for range events {
		now = now.Add(pace)
		lines = append(lines, c.add(Event{
			Time: now, Kind: "connect", Count: 1,
			Target: strconv.Itoa(random.IntN(1 + random.IntN(50_000))), Rule: strconv.Itoa(random.IntN(300)),
		})...)
	}
	counted := 0
	lines = append(lines, c.unwritten()...)
	for _, line := range lines {
		counted += max(line.Count, 1)
	}
	earned := burst + int(events*pace/refill)
	if counted != events || len(lines) > 2*earned+8*maxOverflowing {
		t.Errorf("%d lines count %d events", len(lines), counted)
	}
}

func TestARepeatAfterAQuietSpellIsWrittenAtOnce(t *testing.T) {
	c, e := newFolder(), Event{Time: time.Now(), Kind: "dns", Target: "a.test", Count: 1}
	for i, step := range []struct {
		after time.Duration
		lines int
	}{{0, 1}, {time.Second, 0}, {quietFor, 1}, {time.Second, 0}} {
		e.Time = e.Time.Add(step.after)
		if len(c.add(e)) != step.lines {
			t.Errorf("event %d did not give %d lines", i, step.lines)
		}
	}
}

type closingBuffer struct{ bytes.Buffer }

func (*closingBuffer) Close() error { return nil }

func TestCountsAreWrittenBeforeAGrantWithTheTimeOfTheirEvent(t *testing.T) {
	var file closingBuffer
	log, began := NewLog(&file, "alice", "run"), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for second, kind := range []Kind{"connect", "connect", "connect", Grant, Exit} {
		e := Event{Time: began.Add(time.Duration(second) * time.Second), Kind: kind, Target: "a.test", Count: 1}
		if err := log.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	_, _ = Scan(&file, func(r Record) { got = append(got, fmt.Sprint(r.Kind, " ", r.Time.Second(), " ", r.Count)) })
	if want := []string{"connect 0 0", "connect 2 2", "grant 3 0", "exit 4 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
