package server

import (
	"encoding/base64"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// DefaultMaxOutput is how much of each stream is kept, unless a request says otherwise.
const DefaultMaxOutput = 1 << 20

// maxMaxOutput is the most that a request can ask for.
const maxMaxOutput = 8 << 20

// Outcome is the object of `carrel exec --json` and of process.run. Its keys are promised.
type Outcome struct {
	Status    int      `json:"status"`
	Reason    string   `json:"reason"`
	Stdout    string   `json:"stdout"`
	Stderr    string   `json:"stderr"`
	Truncated bool     `json:"truncated"`
	Denials   []Denial `json:"denials"`
}

// Denial is one of an Outcome's.
type Denial struct {
	Kind   string `json:"kind"`
	Target string `json:"target"`
	Rule   string `json:"rule"`
	Remedy string `json:"remedy"`
}

func denialsOf(result sandbox.Result) []Denial {
	denials := []Denial{}
	for _, d := range result.Denials {
		denials = append(denials, Denial{d.Kind, d.Target, d.Rule, d.Mend})
	}
	return denials
}

// Collector keeps the start of a command's output.
type Collector struct {
	Stdout, Stderr textutil.Capped
	base64         bool
}

// NewCollector keeps up to limit bytes of each stream.
func NewCollector(limit int) *Collector {
	return &Collector{Stdout: textutil.Capped{Limit: limit}, Stderr: textutil.Capped{Limit: limit}}
}

// Outcome takes what a run returned, and the status that stands for its error. A
// command that could not be found or executed has an outcome too, as under a shell.
func (c *Collector) Outcome(result sandbox.Result, err error, status int) (Outcome, error) {
	if err != nil && status == sandbox.StatusRefused {
		return Outcome{}, err
	}
	if err != nil {
		result = sandbox.Result{ExitCode: status, Reason: "refused"}
		_, _ = c.Stderr.Write([]byte("carrel: " + textutil.Escape(err.Error()) + "\n"))
	}
	return Outcome{
		Status: result.ExitCode, Reason: string(result.Reason), Denials: denialsOf(result),
		Stdout: c.text(c.Stdout.Data), Stderr: c.text(c.Stderr.Data), Truncated: c.Stdout.Truncated || c.Stderr.Truncated,
	}, nil
}

// text leaves bytes that are not UTF-8 to the JSON encoder, which writes U+FFFD for each.
func (c *Collector) text(data []byte) string {
	if c.base64 {
		return base64.StdEncoding.EncodeToString(data)
	}
	return string(data)
}

// collecting are the parameters that say how output is collected.
type collecting struct {
	MaxOutput *int   `json:"max_output"`
	Encoding  string `json:"encoding"`
}

func (p collecting) collector() (*Collector, error) {
	limit := DefaultMaxOutput
	if p.MaxOutput != nil {
		limit = *p.MaxOutput
	}
	if limit < 0 || limit > maxMaxOutput {
		return nil, invalidParams("max_output must be from 0 to %d; use process.start for more", maxMaxOutput)
	}
	if p.Encoding != "" && p.Encoding != "text" && p.Encoding != "base64" {
		return nil, invalidParams(`encoding must be "text" or "base64"`)
	}
	c := NewCollector(limit)
	c.base64 = p.Encoding == "base64"
	return c, nil
}
