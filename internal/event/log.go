package event

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// maxText keeps a line within PIPE_BUF for any ordinary text, so that runs that
// share a pipe do not interleave.
const maxText = 1024

// Log is one run's writer. It is for one goroutine at a time, as a queue's subscriber is.
type Log struct {
	agent, run string
	to         io.WriteCloser
	folder     *folder
}

// NewLog takes over to, which should be open for appending. It is closed after the Exit event.
func NewLog(to io.WriteCloser, agent, run string) *Log {
	return &Log{agent: agent, run: run, to: to, folder: newFolder()}
}

// Write writes an event at once, unless it only repeats an earlier one.
func (l *Log) Write(e Event) error {
	if !e.Kind.isFromOperator() {
		return l.write(l.folder.add(e))
	}
	if e.Kind == Exit {
		defer l.to.Close()
	}
	record := Record{Time: e.Time, Kind: e.Kind, Target: e.Target, Verdict: verdictOf(e.Allowed), Rule: e.Rule}
	if end := e.End; end != nil {
		record.Reason = end.Reason
		record.Status = &end.Status
		record.Usage = &end.Usage
	}
	// The counts come first, so that no denial seems to follow the grant that ended it.
	return l.write(append(l.folder.unwritten(), record))
}

// write makes one call for each line, which the kernel appends whole.
func (l *Log) write(records []Record) error {
	for _, r := range records {
		r.Time = r.Time.UTC()
		r.Agent = l.agent
		r.Run = l.run
		r.Target = clip(r.Target)
		r.Rule = clip(r.Rule)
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
	text = textutil.Escape(text)
	if len(text) > maxText {
		return text[:maxText] + "..."
	}
	return text
}
