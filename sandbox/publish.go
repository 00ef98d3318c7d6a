package sandbox

import (
	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Publish serves a port inside on the host's loopback, until the sandbox ends. ports is "PORT" or
// "HOST_PORT:PORT", as in network.publish, and host port 0 picks a free one. It returns the host's port.
func (s *Sandbox) Publish(ports string) (hostPort uint16, err error) {
	origin := profiles.Origin{Key: byGrant + " --publish"}
	source := profiles.Publication{Text: profiles.Text{Value: ports, Origin: origin}}
	err = s.change(func() error {
		published, err := s.walls.gateway.PublishMore(source, s.adoptPort)
		hostPort = published.Host
		return err
	})
	return hostPort, err
}

// Publish is Sandbox.Publish, for a command that runs.
func (c *Cmd) Publish(ports string) (hostPort uint16, err error) { return c.sandbox.Publish(ports) }

// adoptPort puts a new port in the policy, where `carrel check --running` finds it.
func (s *Sandbox) adoptPort(port filter.Published) error {
	next, err := s.now().WithPublished(port.Source)
	if err != nil {
		return err
	}
	return s.enforceHosts(next, event.Event{Target: port.Source.Value, Allowed: true, Rule: port.Source.Origin.Key})
}
