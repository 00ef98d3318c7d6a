package event

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// maxText keeps a line within PIPE_BUF for any ordinary text, so that runs that
// share a pipe do not interleave.
const maxText = 1024

// Log is one run's writer. A nil Log writes nothing.
type Log struct {
	agent, run string

	mutex     sync.Mutex
	to        io.WriteCloser
	collapser *collapser
}

// New takes over to, which should be open for appending.
func New(to io.WriteCloser, agent, run string) *Log {
	return &Log{agent: agent, run: run, to: to, collapser: newCollapser()}
}

// Event writes r at once, unless it only repeats an earlier one.
func (l *Log) Event(r Record) error {
	if l == nil {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.write(l.collapser.add(event{class{r.Kind, r.Verdict}, r.Target, r.Rule}, time.Now()))
}

// Change writes r even if it is a repeat, for what the operator does and no agent can flood.
func (l *Log) Change(r Record) error {
	if l == nil {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.write([]Record{r})
}

// Close writes the outstanding counts and then the exit record.
func (l *Log) Close(exit Record) error {
	if l == nil {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	defer l.to.Close()
	return l.write(append(l.collapser.rest(), exit))
}

// write makes one call for each line, which the kernel appends whole.
func (l *Log) write(records []Record) error {
	for _, r := range records {
		r.Time, r.Agent, r.Run = time.Now().UTC(), l.agent, l.run
		r.Target, r.Rule = clip(r.Target), clip(r.Rule)
		line, err := json.Marshal(r)
		if err == nil {
			_, err = l.to.Write(append(line, '\n'))
		}
		if err != nil {
			return fmt.Errorf("cannot write the log: %w", err)
		}
	}
	return nil
}

// clip also escapes the text, for whoever prints it with jq -r.
func clip(text string) string {
	if text = textutil.Escape(text); len(text) > maxText {
		return text[:maxText] + "..."
	}
	return text
}
