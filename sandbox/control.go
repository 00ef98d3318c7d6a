package sandbox

import (
	"context"
	"net"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// listen makes the run known to ps, and to other agents. The trial runs of doctor stay unknown.
func (r *run) listen() (err error) {
	if r.server == nil && r.cmd.only == nil {
		r.server, err = control.Listen(control.Address{Name: r.policy.Name, Run: r.id})
	}
	return err
}

func (r *run) serve() {
	if r.server == nil {
		return
	}
	go r.server.Serve(control.Supervisor{
		Describe:  r.describeAgent,
		Footprint: r.footprint,
		Stop:      r.stop,
		Grant:     func(more control.Grant) error { return r.cmd.Grant(Grant(more)) },
		Revoke:    r.cmd.Revoke,
		Admit:     r.gateway.Admit,
	})
}

func (r *run) describeAgent() control.Agent {
	return control.Agent{
		Started: r.began.UTC(), Backend: r.backend.Title(), Workdir: r.policy.Workdir, Program: r.program(), Allow: values(r.now().Network().Allow),
	}
}

// stop asks the command to end, and after grace kills all that is left.
func (r *run) stop(grace time.Duration) {
	_ = r.cmd.steer(func(r *run) error {
		r.recordChange(event.Record{Kind: event.Grant, Target: "stop", Verdict: event.Deny, Rule: "carrel stop"})
		r.box.Signal(syscall.SIGTERM, backend.OnlyCommand)
		r.box.Signal(syscall.SIGCONT, backend.Job)
		return nil
	})
	select {
	case <-r.ended:
	case <-time.After(grace):
		_ = r.cmd.steer(func(r *run) error {
			r.box.Kill()
			return nil
		})
	}
	<-r.ended
}

func (r *run) dialAgent(ctx context.Context, name string, port uint16) (*net.TCPConn, error) {
	return control.Dial(ctx, r.policy.Name, name, port)
}
