package control

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"
)

// Agent describes a run. It is an entry of `carrel ps --json`, so its keys are promised.
type Agent struct {
	Name string `json:"name"`
	Run  string `json:"run"`
	// PID is the supervisor's.
	PID int `json:"pid"`
	// Answers is false of a supervisor that is stopped, of which the rest is not known.
	Answers bool      `json:"answers"`
	Started time.Time `json:"started,omitzero"`
	Backend string    `json:"backend,omitempty"`
	Workdir string    `json:"workdir,omitempty"`
	// Program is without its arguments, which may hold tokens.
	Program string `json:"program,omitempty"`
	// Allow is the host rules in force.
	Allow  []string          `json:"allow"`
	Labels map[string]string `json:"labels,omitempty"`

	Activity
	Usage
}

// Grant is what to add to a sandbox.
type Grant struct{ Allow, Read, Write []string }

type verb string

const (
	describe    verb = "describe"
	stop        verb = "stop"
	grant       verb = "grant"
	revoke      verb = "revoke"
	dial        verb = "dial"
	footprint   verb = "footprint"
	watch       verb = "watch"
	session     verb = "session"
	publish     verb = "publish"
	profileFile verb = "profile file"
)

type request struct {
	Verb verb
	// Expires keeps a supervisor that was stopped from acting after its caller gave up.
	Expires time.Time

	Grant  Grant         `json:",omitzero"`
	Hosts  []string      `json:",omitempty"`
	Grace  time.Duration `json:",omitempty"`
	Caller string        `json:",omitempty"`
	Port   uint16        `json:",omitempty"`
	Ports  string        `json:",omitempty"`
}

type reply struct {
	Error       string          `json:",omitempty"`
	NotAccepted bool            `json:",omitempty"`
	Agent       Agent           `json:",omitzero"`
	Footprint   json.RawMessage `json:",omitempty"`
	Update      *Update         `json:",omitempty"`
	Port        uint16          `json:",omitempty"`
	Path        string          `json:",omitempty"`
}

const (
	maxRequestSize = 1 << 20
	// patience bounds a whole exchange.
	patience = 30 * time.Second
)

var errStranger = errors.New("the socket is another user's")

// peerOf returns the pid at the other end, if that process is this user's.
func peerOf(conn *net.UnixConn) (int, error) {
	uid, pid, err := credentials(conn)
	if err == nil && uid != os.Geteuid() {
		err = errStranger
	}
	return pid, err
}
