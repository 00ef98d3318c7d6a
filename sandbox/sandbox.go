package sandbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Config says what sandbox to start.
type Config struct {
	// Profile may be shared by many sandboxes, and must not change while one of them starts.
	Profile *profiles.Profile
	// Env and Dir are the caller's environment and working directory, which the profile is resolved against.
	// As in os/exec, nil and "" stand for this process's. The profile's env rules filter Env, and its workdir,
	// if it has one, is where commands start.
	Env []string
	Dir string
	// Labels are shown by `carrel ps`, and `carrel stop` can choose by them.
	Labels map[string]string
	// Idle, if set, stops the sandbox once it has run no Process and had no file call for that long.
	Idle time.Duration

	// Warn, if set, hears of what the user should know though the run goes on.
	// The text can hold file names of the agent's choosing.
	Warn func(text string)
	// Events, if set, hears of all that the log would get, repeats too, in order.
	// Each of these two is called from one goroutine at a time, and nothing inside waits
	// for it. It may call any method but Stop and Wait, which wait for it to return.
	Events func(Event)
	// Ask, if set, answers the questions of network.ask, each on a goroutine of its own. ctx ends when the
	// question does: at its deadline, by Grant or Revoke, or with the sandbox. An answer after that is ignored.
	Ask func(ctx context.Context, question Question) Answer
	// Trace adds the files that commands were refused to the log and to each Result.
	Trace bool
	// Observe, if set, hears of each access before it is made, from many goroutines.
	// The command waits for it, and can mislead it.
	Observe func(Access)

	// refusal and only are Cmd's Err and only.
	refusal error
	only    *backend.Backend
	// stays means that the sandbox has no main command.
	stays bool
}

// Sandbox is a sandbox that stays. All of its commands share its files, /tmp,
// localhost, process table, rules and limits. Its methods may be called from any goroutine.
type Sandbox struct {
	id     string
	began  time.Time
	config Config
	// main is nil unless the sandbox is a Cmd's.
	main *mainCommand

	// policy is the one in force. Each is immutable, and a grant stores the next.
	policy atomic.Pointer[policy.Policy]
	events *event.Queue
	// log is nil if there is none.
	log       *event.Subscription
	logIsFile bool
	// callback is the subscription of Config.Events, or nil.
	callback *event.Subscription
	walls    *walls
	calls    calls
	control  *control.Server
	watchers watchers
	// answers counts the hosts that Config.Ask has allowed. It is guarded by changing.
	answers int

	life
}

// life is how far a sandbox has got.
type life struct {
	// ctx ends when the sandbox must be killed, for a cause that Wait then returns.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// changing is held for each change to a running sandbox. running says that its walls may be used.
	changing sync.Mutex
	running  bool
	// stoppedFor is the reason of the first request to stop.
	stoppedFor atomic.Pointer[Reason]

	// emptied is closed once nothing runs, and result has its reason. ended is closed once nothing is left.
	emptied, ended chan struct{}
	result         Result
	err            error
	// refused means that the start failed.
	refused bool
}

// Start builds a sandbox with nothing in it. If ctx ends, everything inside is killed.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	config.stays = true
	s := newSandbox(ctx, config, nil)
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

func newSandbox(ctx context.Context, config Config, main *mainCommand) *Sandbox {
	s := &Sandbox{id: fmt.Sprintf("%012x", rand.Uint64N(1<<48)), began: time.Now(), config: config, main: main}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.emptied = make(chan struct{})
	s.ended = make(chan struct{})
	s.events = event.NewQueue(s.cancel)
	s.subscribeCallbacks()
	return s
}

// ID returns the run's id, as in the log and in `carrel ps`.
func (s *Sandbox) ID() string { return s.id }

// Name returns the agent's name.
func (s *Sandbox) Name() string { return s.now().Name }

// Workdir returns the folder in which commands start.
func (s *Sandbox) Workdir() string { return s.walls.dir }

// now returns the policy that is in force.
func (s *Sandbox) now() *policy.Policy { return s.policy.Load() }

// Wait waits until the sandbox has ended and nothing of it is left.
func (s *Sandbox) Wait() (Result, error) {
	<-s.ended
	if s.refused {
		return Result{}, ErrNotRunning
	}
	return s.result, s.err
}

// whileRunning makes a change, unless the sandbox has not started or has ended. s may be nil.
func (s *Sandbox) whileRunning(change func() error) error {
	if s == nil {
		return ErrNotRunning
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if !s.running {
		return ErrNotRunning
	}
	return change()
}

func (s *Sandbox) setRunning(running bool) {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.running = running
}
