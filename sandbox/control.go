package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// listenForControl makes the run known to ps, and to other agents. The trial runs of doctor stay unknown.
func (s *Sandbox) listenForControl() (err error) {
	if s.control == nil && s.config.only == nil {
		s.control, err = control.Listen(control.Address{Name: s.now().Name, Run: s.id})
	}
	return err
}

func (s *Sandbox) serveControl() {
	if s.control == nil {
		return
	}
	go s.control.Serve(control.Supervisor{
		Describe: func() control.Agent {
			agent := s.describeAgent()
			agent.Allow = values(s.now().Network().Allow)
			return agent
		},
		Footprint:   s.footprint,
		Stop:        func(grace time.Duration) { _, _ = s.Stop(grace) },
		Grant:       func(more control.Grant) error { return s.Grant(Grant(more)) },
		Revoke:      s.Revoke,
		Admit:       s.walls.gateway.Admit,
		Session:     s.serveSession,
		Watch:       s.newWatcher,
		Publish:     s.Publish,
		ProfileFile: s.profileFile,
	})
}

// describeAgent leaves out the allowed hosts, which can be many.
func (s *Sandbox) describeAgent() control.Agent {
	p := s.now()
	return control.Agent{
		Started: s.began.UTC(), Backend: s.walls.backend.Title(), Workdir: p.Workdir, Program: s.main.name(),
		Labels: s.config.Labels, Activity: s.activity(),
	}
}

// footprint answers `carrel check --running`.
func (s *Sandbox) footprint() json.RawMessage {
	site := footprint.Site{SharedLoopback: !s.walls.backend.Can.IsolateLoopback, Private: s.walls.scratch}
	encoded, _ := json.Marshal(footprint.Of(s.now(), site)) // it is plain data
	return encoded
}

func (s *Sandbox) dialAgent(ctx context.Context, name string, port uint16) (*net.TCPConn, error) {
	return control.Dial(ctx, s.now().Name, name, port)
}

const maxLabels, maxLabelSize = 64, 1024

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return fmt.Errorf("a sandbox can have at most %d labels", maxLabels)
	}
	for key, value := range labels {
		isKey := key != "" && !strings.Contains(key, "=")
		if !isKey || len(key)+len(value) > maxLabelSize || !utf8.ValidString(key+"="+value) {
			return fmt.Errorf("the label %.40q needs a key without =, and with its value at most %d bytes of UTF-8",
				key, maxLabelSize)
		}
	}
	return nil
}
