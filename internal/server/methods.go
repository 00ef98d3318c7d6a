package server

import (
	"context"
	"encoding/json"
	"sync"
	"time"
)

// A method reads a request, in the order of the lines, and must not wait. The work that it returns may.
type (
	method func(*server, *request) (work, error)
	work   func(context.Context) (result any, err error)
)

func methods() map[string]method {
	return map[string]method{
		"server.version": withParams((*server).version),
		"request.cancel": withParams((*server).cancel),

		"sandbox.start":     (*server).startSandbox,
		"sandbox.list":      withParams((*server).listSandboxes),
		"sandbox.stop":      onSandbox((*held).stop),
		"sandbox.grant":     onSandbox((*held).grant),
		"sandbox.revoke":    onSandbox((*held).revoke),
		"sandbox.set_hosts": onSandbox((*held).setHosts),
		"sandbox.publish":   onSandbox((*held).publish),
		"sandbox.answer":    onSandbox((*held).answer),

		"process.run":     onSandbox((*held).run),
		"process.start":   onSandbox((*held).startProcess),
		"process.read":    onProcess((*process).read),
		"process.write":   (*server).writeToProcess,
		"process.resize":  onProcess((*process).resize),
		"process.signal":  onProcess((*process).signal),
		"process.kill":    onProcess((*process).kill),
		"process.wait":    onProcess((*process).wait),
		"process.release": onProcess((*process).release),

		"shell.run":   (*server).runInShell,
		"shell.reset": onSandbox((*held).resetShell),

		"file.read":   onSandbox((*held).readFile),
		"file.write":  onSandbox((*held).writeFile),
		"file.stat":   onSandbox((*held).statFile),
		"file.list":   onSandbox((*held).listFolder),
		"file.mkdir":  onSandbox((*held).makeFolder),
		"file.remove": onSandbox((*held).removeFile),

		"draft.list":       withParams((*server).listDrafts),
		"draft.diff":       onDraft(diffDraft),
		"draft.apply":      onDraft(applyDraft),
		"draft.discard":    onDraft(discardDraft),
		"draft.checkpoint": onDraft(checkpointDraft),
		"draft.rollback":   onDraft(rollbackDraft),
		"draft.fork":       onDraft(forkDraft),
	}
}

// done is the result of a method that has nothing to say.
type done struct{}

// withParams makes a method of a function that takes its parameters as a struct.
func withParams[P any](do func(*server, context.Context, P) (any, error)) method {
	return func(s *server, r *request) (work, error) {
		var params P
		err := r.decode(&params)
		return func(ctx context.Context) (any, error) { return do(s, ctx, params) }, err
	}
}

// inSandbox is part of the parameters of each method that acts on a sandbox.
type inSandbox struct {
	Sandbox string `json:"sandbox"`
}

func (p inSandbox) sandboxID() string { return p.Sandbox }

// onSandbox is withParams for such a method.
func onSandbox[P interface{ sandboxID() string }](do func(*held, context.Context, P) (any, error)) method {
	return withParams(func(s *server, ctx context.Context, params P) (any, error) {
		h, err := s.find(params.sandboxID())
		if err != nil {
			return nil, err
		}
		return do(h, ctx, params)
	})
}

// ofProcess is part of the parameters of each method that acts on a process.
type ofProcess struct {
	inSandbox
	Process int `json:"process"`
}

func (p ofProcess) target() ofProcess { return p }

// onProcess is withParams for such a method.
func onProcess[P interface{ target() ofProcess }](do func(*process, context.Context, P) (any, error)) method {
	return withParams(func(s *server, ctx context.Context, params P) (any, error) {
		p, err := s.findProcess(params.target())
		if err != nil {
			return nil, err
		}
		return do(p, ctx, params)
	})
}

func (s *server) version(context.Context, struct{}) (any, error) {
	return map[string]any{"protocol": protocolVersion, "version": s.Version}, nil
}

type cancelParams struct {
	ID json.RawMessage `json:"id"`
}

// cancel is no error for a request that has been answered, since the client cannot know that.
func (s *server) cancel(_ context.Context, params cancelParams) (any, error) {
	if params.ID == nil {
		return nil, invalidParams("request.cancel needs the id of a request")
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if cancel := s.cancels[string(params.ID)]; cancel != nil {
		cancel(errCancelled)
	}
	return done{}, nil
}

// milliseconds is a time in a request.
type milliseconds float64

func (m milliseconds) duration(name string) (time.Duration, error) {
	const century = 100 * 365 * 24 * 3600 * 1000
	if m < 0 || m > century {
		return 0, invalidParams("%s must be a number of milliseconds, from 0 up to a century", name)
	}
	return time.Duration(float64(m) * float64(time.Millisecond)), nil
}

// fifo runs pieces of work in the order in which their requests came.
type fifo struct {
	mutex sync.Mutex
	// last is closed when all so far is done.
	last chan struct{}
}

// inTurn takes the next place, and returns work that waits for it. A method must call it, since only methods
// run in the order of the requests. The result must be run, or all later work would wait for ever.
func (f *fifo) inTurn(do work) work {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	before, mine := f.last, make(chan struct{})
	f.last = mine
	return func(ctx context.Context) (any, error) {
		if before != nil {
			select {
			case <-before:
			case <-ctx.Done():
				go func() {
					<-before
					close(mine)
				}()
				return nil, context.Cause(ctx)
			}
		}
		defer close(mine)
		return do(ctx)
	}
}
