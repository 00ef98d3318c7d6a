package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// held is one of the server's sandboxes.
type held struct {
	*sandbox.Sandbox
	loader    profiles.Loader
	questions questions

	mutex       sync.Mutex
	processes   map[int]*process
	lastProcess int
	shells      map[string]*shell
	isReleased  bool
}

func (s *server) find(id string) (*held, error) {
	if id == "" {
		return nil, invalidParams("the parameter sandbox is missing")
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if h := s.sandboxes[id]; h != nil {
		return h, nil
	}
	return nil, failure("ended", fmt.Sprintf("there is no sandbox %.40q, or it has ended", id))
}

type startParams struct {
	profileParams
	Labels map[string]string `json:"labels"`
	Idle   milliseconds      `json:"idle_ms"`
	Trace  bool              `json:"trace"`
	Events bool              `json:"events"`
}

type sandboxInfo struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Workdir string `json:"workdir"`
}

func (h *held) info() sandboxInfo { return sandboxInfo{h.ID(), h.Name(), h.Workdir()} }

func (s *server) startSandbox(r *request) (work, error) {
	var params startParams
	if err := r.decode(&params); err != nil {
		return nil, err
	}
	idle, err := params.Idle.duration("idle_ms")
	if err != nil {
		return nil, err
	}
	s.starting.RLock()
	return func(ctx context.Context) (any, error) {
		defer s.starting.RUnlock()
		h, err := s.start(params, idle)
		if err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			_, _ = h.Stop(0) // the client will never learn its id
			return nil, context.Cause(ctx)
		}
		return h.info(), nil
	}, nil
}

func (s *server) start(params startParams, idle time.Duration) (*held, error) {
	profile, loader, warnings, err := params.load(s.Options)
	if err != nil {
		return nil, err
	}
	h := &held{loader: loader}
	outbox := &outbox{server: s}
	config := sandbox.Config{
		Profile: profile, Env: loader.Env, Dir: loader.Dir,
		Labels: params.Labels, Idle: idle, Trace: params.Trace, Warn: outbox.warn,
	}
	h.questions.outbox = outbox
	config.Ask = h.questions.ask
	if params.Events {
		config.Events = outbox.event
	}
	for _, warning := range warnings {
		outbox.warn(warning)
	}
	s.startSlots <- struct{}{}
	h.Sandbox, err = sandbox.Start(s.ctx, config)
	<-s.startSlots
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	s.sandboxes[h.ID()] = h
	s.mutex.Unlock()
	s.handling.Go(func() {
		outbox.open(h.ID())
		s.follow(h)
	})
	return h, nil
}

type ending struct {
	Sandbox   string   `json:"sandbox,omitempty"`
	Status    int      `json:"status"`
	Reason    string   `json:"reason"`
	Discarded []string `json:"discarded"`
	Error     string   `json:"error,omitempty"`
}

func endingOf(result sandbox.Result) ending {
	return ending{Status: result.ExitCode, Reason: string(result.Reason), Discarded: append([]string{}, result.Discarded...)}
}

// follow waits for a sandbox's end, and then forgets it.
func (s *server) follow(h *held) {
	result, err := h.Wait()
	s.mutex.Lock()
	delete(s.sandboxes, h.ID())
	s.mutex.Unlock()
	h.releaseAll()
	h.questions.close()

	ended := endingOf(result)
	ended.Sandbox = h.ID()
	if err != nil && !errors.Is(err, context.Canceled) {
		ended.Error = err.Error()
	}
	s.notify("sandbox.ended", ended)
}

func (s *server) listSandboxes(context.Context, struct{}) (any, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	all := []sandboxInfo{}
	for _, id := range slices.Sorted(maps.Keys(s.sandboxes)) {
		all = append(all, s.sandboxes[id].info())
	}
	return map[string]any{"sandboxes": all}, nil
}

type stopParams struct {
	inSandbox
	Grace *milliseconds `json:"grace_ms"`
}

func (h *held) stop(_ context.Context, params stopParams) (any, error) {
	grace := 5 * time.Second
	if params.Grace != nil {
		var err error
		grace, err = params.Grace.duration("grace_ms")
		if err != nil {
			return nil, err
		}
	}
	result, err := h.Stop(grace)
	return endingOf(result), err
}

type grantParams struct {
	inSandbox
	Allow []string `json:"allow"`
	Read  []string `json:"read"`
	Write []string `json:"write"`
}

func (h *held) grant(_ context.Context, params grantParams) (any, error) {
	return done{}, h.Grant(sandbox.Grant{Allow: params.Allow, Read: params.Read, Write: params.Write})
}

type revokeParams struct {
	inSandbox
	Allow []string `json:"allow"`
}

func (h *held) revoke(_ context.Context, params revokeParams) (any, error) {
	return done{}, h.Revoke(params.Allow...)
}

type publishParams struct {
	inSandbox
	Ports string `json:"ports"`
}

func (h *held) publish(_ context.Context, params publishParams) (any, error) {
	port, err := h.Publish(params.Ports)
	return map[string]uint16{"host_port": port}, err
}

type hostsParams struct {
	inSandbox
	Network json.RawMessage `json:"network"`
}

func (h *held) setHosts(_ context.Context, params hostsParams) (any, error) {
	if !strings.HasPrefix(string(params.Network), "{") {
		return nil, invalidParams("network must be an object, as in a profile")
	}
	profile, err := h.loader.Parse(fmt.Appendf(nil, `{"network":%s}`, params.Network))
	if err != nil {
		return nil, err
	}
	return done{}, h.SetHosts(profile.Network)
}
