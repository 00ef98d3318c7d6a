package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
)

// start returns once the sandbox stands, and its main command, if it has one, runs.
func (s *Sandbox) start() error {
	err := s.launch()
	if err != nil {
		if lacksDescriptors(err) {
			err = fmt.Errorf("%w; raise ulimit -n", err)
		}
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
	choices, p, err := s.config.resolve()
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
		err = s.build(s.config.only)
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

// resolve returns the backends to try, and the policy.
func (c *Config) resolve() ([]*backend.Backend, *policy.Policy, error) {
	if c.refusal != nil {
		return nil, nil, c.refusal
	}
	if c.Profile == nil {
		return nil, nil, errors.New("a sandbox needs a profile")
	}
	if err := checkLabels(c.Labels); err != nil {
		return nil, nil, err
	}
	choices, err := candidates(c.Profile)
	if err != nil {
		return nil, nil, err
	}
	resolve := policy.Resolve
	if c.stays {
		resolve = policy.ResolveStaying
		if err := policy.CreateWorkdir(c.Profile, c.caller(), systemOf(choices[0])); err != nil {
			return nil, nil, err
		}
	}
	p, err := resolve(c.Profile, c.caller(), systemOf(choices[0]))
	return choices, p, err
}

func (c *Config) caller() policy.Caller { return caller.New(c.Env, c.Dir) }
