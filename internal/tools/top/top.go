// Package top is `carrel top`: a live terminal view of the running agents, from which the operator answers them.
//
// It draws with plain escape sequences. The terminal libraries that were measured
// run initialisers, which would add a third of a millisecond to every start of carrel.
package top

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/supervisor/usage"
)

// Actions are what the keys do. All but Shell are called in the background.
type Actions struct {
	// Allow returns what the operator should be told, such as warnings.
	Allow  func(run control.Address, host string, save bool) (notes []string, err error)
	Refuse func(run control.Address, host string) error
	Stop   func(run control.Address) error
	// Shell has the terminal until it returns.
	Shell func(run control.Address) error
}

const (
	frameInterval = 100 * time.Millisecond
	messageTime   = 10 * time.Second
)

// view is the state of the screen. Only Run's goroutine touches it.
type view struct {
	fleet   *fleet
	actions Actions
	// results brings messages from the actions that run in the background.
	results chan string

	questions, agents []row
	selection         selection
	// selected is nil if the selected row is gone.
	selected *row
	// The first rows that are in sight.
	questionsTop, agentsTop int
	// stopping is the agent that the operator is being asked about, if any.
	stopping     *control.Address
	message      string
	messageUntil time.Time
}

func newView(actions Actions) *view {
	return &view{fleet: &fleet{agents: map[control.Address]agent{}}, actions: actions, results: make(chan string, 64)}
}

// Run shows the view on the terminal of stdin and stdout, until the operator quits.
func Run(ctx context.Context, actions Actions) error {
	ctx, cancel := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, os.Interrupt)
	defer cancel()
	screen, err := openTerminal()
	if err != nil {
		return err
	}
	defer screen.leave()
	v := newView(actions)
	failed := make(chan error, 1)
	go func() { failed <- v.fleet.watch(ctx) }()
	go v.fleet.keepMeasuring(ctx)
	for {
		select {
		case err := <-failed:
			return err
		case message := <-v.results:
			v.say(message)
		default:
		}
		now := time.Now()
		v.refresh(now)
		width, height := screen.size()
		screen.draw(v.render(width, height, now))
		// Keys are handled before the next refresh, so they act on what is on the screen.
		keys, err := screen.readKeys(frameInterval)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if quit := v.press(key, screen); quit {
				return nil
			}
		}
	}
}

func (f *fleet) watch(ctx context.Context) error {
	return control.WatchAll(ctx, func(at control.Address) error {
		defer f.remove(at)
		// A run is listed even if it is stopped, or of a version of carrel that cannot be watched.
		f.update(at, control.Update{Agent: control.Agent{Name: at.Name, Run: at.Run}})
		for {
			err := at.Watch(ctx, func(u control.Update) bool {
				f.update(at, u)
				return true
			})
			if errors.Is(err, control.ErrGone) || ctx.Err() != nil {
				return err
			}
			time.Sleep(time.Second)
		}
	})
}

// keepMeasuring spends at most a tenth of its time on reading /proc, however many processes there are.
func (f *fleet) keepMeasuring(ctx context.Context) {
	for pause := 300 * time.Millisecond; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		processes, err := usage.Read()
		if err == nil {
			f.measure(processes, began)
		}
		pause = max(time.Second, 10*time.Since(began))
	}
}

func (v *view) rows() []row { return slices.Concat(v.questions, v.agents) }

func (v *view) refresh(now time.Time) {
	v.questions, v.agents = v.fleet.rows()
	v.findSelected(now)
}

func (v *view) findSelected(now time.Time) {
	rows := v.rows()
	v.selected = nil
	if position := v.selection.follow(rows, now); position >= 0 {
		v.selected = &rows[position]
	}
}

func (v *view) say(message string) {
	v.message = message
	v.messageUntil = time.Now().Add(messageTime)
}

// press handles one key.
func (v *view) press(key string, screen *terminal) (quit bool) {
	if run := v.stopping; run != nil {
		v.stopping = nil
		if key == "y" {
			v.say("stopping " + run.Name)
			v.inBackground("stopped "+run.Name, func() ([]string, error) { return nil, v.actions.Stop(*run) })
		}
		return key == keyInterrupt
	}
	const page = 10
	all := len(v.questions) + len(v.agents)
	steps := map[string]int{
		keyUp: -1, "k": -1, keyDown: 1, "j": 1, keyPageUp: -page, keyPageDown: page, "g": -all, "G": all,
	}
	switch key {
	case "q", keyInterrupt:
		return true
	case "\t":
		v.switchList()
	case "a", "s", "r", "x", "o":
		v.act(key, screen)
	}
	if by, moves := steps[key]; moves {
		v.selection.move(v.rows(), by)
		v.findSelected(time.Now())
	}
	return false
}

// switchList goes from the questions to the agents, or back.
func (v *view) switchList() {
	to := 0
	if v.selection.position < len(v.questions) {
		to = len(v.questions)
	}
	v.selection = selection{}
	v.selection.move(v.rows(), to)
	v.findSelected(time.Now())
}

func (v *view) act(key string, screen *terminal) {
	id := v.selection.id
	switch {
	case v.selected == nil:
		v.say("nothing was done: that row is gone")
	case !v.selection.isSettled(time.Now()):
		// The wait starts again, so a key that is held down answers only once.
		v.selection.movedItself = time.Now()
		v.say("nothing was done: the selection had just moved")
	case key == "x":
		v.stopping = &id.Address
	case key == "o":
		if err := screen.lend(func() error { return v.actions.Shell(id.Address) }); err != nil {
			v.say(err.Error())
		}
	case id.target == "":
		v.say("nothing was done: select a question first, with Tab")
	default:
		v.answer(key, id)
	}
}

func (v *view) answer(key string, id rowID) {
	v.selection.answered = true
	if key == "r" {
		v.inBackground(fmt.Sprintf("refused %s to %s", id.target, id.Name), func() ([]string, error) {
			return nil, v.actions.Refuse(id.Address, id.target)
		})
		return
	}
	v.inBackground(fmt.Sprintf("allowed %s for %s", id.target, id.Name), func() ([]string, error) {
		return v.actions.Allow(id.Address, id.target, key == "s")
	})
}

// inBackground keeps the screen alive while an agent is slow to answer.
func (v *view) inBackground(success string, action func() (notes []string, err error)) {
	go func() {
		notes, err := action()
		if err != nil {
			v.results <- "failed: " + err.Error()
			return
		}
		v.results <- strings.Join(append([]string{success}, notes...), "; ")
	}()
}
