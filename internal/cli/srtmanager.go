package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// maxViolations bounds what one command can add to its manager's file.
const maxViolations = 1000

// managerLink joins a command to the SandboxManager that wrapped it, through the manager's folder:
//
//	current.json  the settings whose hosts are in force
//	violations    which commands append to
//	socket        on which the manager sends a byte when current.json may have changed
//	ask           a socket that takes one question to a connection
//
// Only a question waits for the manager, whose event loop may be blocked in spawnSync.
type managerLink struct {
	job     srt.Job
	changes net.Conn
	// start is the network of the job's own settings, and applied the current.json that was last put on top of it.
	start      profiles.Network
	applied    []byte
	violations *os.File
	recorded   int
}

func linkToManager(job srt.Job, cmd *sandbox.Cmd) (*managerLink, error) {
	m := &managerLink{job: job, start: cmd.Profile.Network}
	var err error
	m.changes, err = net.Dial("unix", m.path("socket"))
	if err != nil {
		return nil, fmt.Errorf("the SandboxManager was reset, or has exited; wrap the command again (%w)", err)
	}
	m.violations, err = os.OpenFile(m.path("violations"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	cmd.Events = m.record
	cmd.Ask = m.ask
	cmd.Trace = job.Trace
	return m, m.update(func(network profiles.Network) error {
		cmd.Profile.Network = network
		return nil
	})
}

func (m *managerLink) path(name string) string { return filepath.Join(m.job.Folder, name) }

func (m *managerLink) update(set func(profiles.Network) error) error {
	current, err := os.ReadFile(m.path("current.json"))
	// There is no such file while Claude Code's settings are in force, nor after a reset.
	if errors.Is(err, fs.ErrNotExist) || err == nil && bytes.Equal(current, m.applied) {
		return nil
	}
	if err != nil {
		return err
	}
	m.applied = current
	network, err := srt.Update(m.start, current, profiles.Origin{File: "config"}, &srt.Notes{})
	if err != nil {
		return err
	}
	return set(network)
}

// follow applies the manager's changes. If one fails it stops the command, since the change may have denied a host.
func (m *managerLink) follow(cmd *sandbox.Cmd, stop func(error)) {
	err := m.applyChanges(cmd)
	if err != nil && !errors.Is(err, sandbox.ErrNotRunning) {
		stop(fmt.Errorf("the SandboxManager's new rules cannot be applied: %w", err))
	}
}

// applyChanges returns when the manager is gone, or a change fails.
func (m *managerLink) applyChanges(cmd *sandbox.Cmd) error {
	for {
		if _, err := m.changes.Read(make([]byte, 64)); err != nil {
			// srt's proxy ends with its manager, and the command's network with it.
			return cmd.SetHosts(profiles.Network{})
		}
		if err := m.update(cmd.SetHosts); err != nil {
			return err
		}
	}
}

func (m *managerLink) record(e sandbox.Event) {
	// srt reports files only with its log monitor.
	isUnwanted := !m.job.Trace && (e.Kind == "read" || e.Kind == "write" || e.Kind == "socket")
	if e.Allowed || isUnwanted || m.recorded == maxViolations {
		return
	}
	m.recorded++
	line := map[string]any{"key": m.job.Key, "text": m.job.Text, "kind": e.Kind, "target": e.Target, "rule": e.Rule}
	_ = json.NewEncoder(m.violations).Encode(line) // The act was refused, whether or not it can be reported.
}

// ask answers no unless the manager says yes.
func (m *managerLink) ask(ctx context.Context, question sandbox.Question) sandbox.Answer {
	conn, err := net.Dial("unix", m.path("ask"))
	if err != nil {
		return sandbox.Answer{}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var answer sandbox.Answer
	_, err = fmt.Fprintln(conn, question.Target)
	if err != nil || json.NewDecoder(conn).Decode(&answer) != nil {
		return sandbox.Answer{}
	}
	return answer
}
