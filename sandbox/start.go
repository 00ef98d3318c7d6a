package sandbox

import (
	"context"
	"errors"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
)

// start returns once the sandbox stands, and its main command, if it has one, runs.
func (s *Sandbox) start() error {
	err := s.launch()
	if err != nil {
		err = explainShortage(err)
		s.refuse(err)
		return err
	}
	s.serveControl()
	go s.supervise()
	return nil
}

// launch lists the steps of a start, in order.
func (s *Sandbox) launch() error {
	// 1. Resolve the profile, once. All that follows reads the policy.
	// The likeliest backend makes its namespaces meanwhile.
	choices, err := s.config.backends()
	if err != nil {
		return err
	}
	preforked, discard := choices[0].Preforked()
	defer discard()
	choices[0] = preforked
	p, err := s.config.resolve(choices[0])
	if err == nil && createStores(choices[0], p.Plan) {
		p, err = s.config.resolve(choices[0])
	}
	if err != nil {
		return err
	}
	s.policy.Store(p)

	// 2. Open the log, and check what can be checked before anything is built.
	if err := s.openLog(p.Name, p.Log); err != nil {
		return err
	}
	if err := p.Inspection.Check(p.Hosts); err != nil {
		return err
	}
	s.warn(p.Warnings()...)
	if err := s.main.prepare(s, choices[0]); err != nil {
		return err
	}

	// 3. Build the walls, with the first backend that works on this host.
	if s.config.only != nil {
		err = s.build(choices[0])
	} else {
		err = firstThatWorks(choices, s.config.Profile.Weak.On, s.build)
	}
	if err != nil {
		return err
	}
	if err := s.applyLimits(); err != nil {
		return err
	}
	if err := s.main.attach(s); err != nil {
		return err
	}

	// 4. Nothing runs before the start is in the log.
	rule := "backend: " + s.walls.backend.Title() + s.walls.describeEnforcement()
	s.events.Publish(event.Event{Kind: event.Start, Target: s.main.name(), Allowed: true, Rule: rule})
	s.events.Flush()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	s.walls.watches = append(s.walls.watches, s.watchProtected(p.Files.Protected()))
	s.watchDenials("/", p.Plan)

	// 5. Start the main command. A callback may answer its first act with a grant.
	s.setRunning(true)
	if err := s.main.start(s); err != nil {
		return err
	}
	s.startLimits()
	s.walls.drafts.start()
	s.calls.open(s)
	return nil
}

// backends checks the configuration, and returns the backends to try.
func (c *Config) backends() ([]*backend.Backend, error) {
	if c.refusal != nil {
		return nil, c.refusal
	}
	if c.Profile == nil {
		return nil, errors.New("a sandbox needs a profile")
	}
	if err := checkLabels(c.Labels); err != nil {
		return nil, err
	}
	if c.only != nil {
		return []*backend.Backend{c.only}, nil
	}
	return candidates(c.Profile)
}

// resolveOnly is for reports, which start nothing.
func (c *Config) resolveOnly() ([]*backend.Backend, *policy.Policy, error) {
	choices, err := c.backends()
	if err != nil {
		return nil, nil, err
	}
	p, err := c.resolve(choices[0])
	return choices, p, err
}

// resolve takes any of the backends, since those of one host agree on what the system's files are.
func (c *Config) resolve(b *backend.Backend) (*policy.Policy, error) {
	if !c.stays {
		return policy.Resolve(c.Profile, c.caller(), systemOf(b))
	}
	if err := policy.CreateWorkdir(c.Profile, c.caller(), systemOf(b)); err != nil {
		return nil, err
	}
	return policy.ResolveStaying(c.Profile, c.caller(), systemOf(b))
}

func (c *Config) caller() policy.Caller { return caller.New(c.Env, c.Dir) }
