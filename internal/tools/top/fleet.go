package top

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
	"github.com/carrel-sandbox/carrel/internal/supervisor/usage"
)

// keptDenials bounds what is remembered of each agent's denials. `carrel denials` has more.
const keptDenials = 3

// agent is what is known of one run.
type agent struct {
	control.Agent
	// denials are the latest, with the newest first.
	denials   []control.Denial
	questions []control.Denial
	// load is the share of one processor that it used between the last two measurements.
	load     float64
	measured time.Time
}

// fleet is the running agents. Many goroutines update it.
type fleet struct {
	mutex  sync.Mutex
	agents map[control.Address]agent
}

func (f *fleet) update(at control.Address, u control.Update) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	a := f.agents[at]
	u.Agent.Usage = a.Usage
	a.Agent = u.Agent
	a.questions = u.Questions
	for _, d := range u.Denials {
		// A new slice, since the screen may still be drawing the old one.
		others := slices.DeleteFunc(slices.Clone(a.denials), func(old control.Denial) bool {
			return old.Kind == d.Kind && old.Target == d.Target
		})
		a.denials = append([]control.Denial{d}, others[:min(len(others), keptDenials-1)]...)
	}
	f.agents[at] = a
}

func (f *fleet) remove(at control.Address) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	delete(f.agents, at)
}

func (f *fleet) measure(processes usage.Table, now time.Time) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for at, a := range f.agents {
		if !a.Answers {
			continue
		}
		before := a.CPUMillis
		a.Measure(processes)
		if !a.measured.IsZero() {
			a.load = max(0, float64(a.CPUMillis-before)/1000/now.Sub(a.measured).Seconds())
		}
		a.measured = now
		f.agents[at] = a
	}
}

// row is a line that can be selected: a question, or an agent.
type row struct {
	agent agent
	// question is nil in an agent's row.
	question *control.Denial
}

// rowID tells rows apart wherever they move to. target is empty for an agent's row.
type rowID struct {
	control.Address
	target string
}

func (r row) id() rowID {
	id := rowID{Address: control.Address{Name: r.agent.Name, Run: r.agent.Run}}
	if r.question != nil {
		id.target = r.question.Target
	}
	return id
}

// rows returns the questions and the agents, in the order in which they are shown. Every agent's first
// question comes before anyone's second, so an agent that asks a lot cannot push another's out of sight.
func (f *fleet) rows() (questions, agents []row) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var byTurn [][]row
	for _, a := range f.agents {
		agents = append(agents, row{agent: a})
		for turn := range a.questions {
			if turn == len(byTurn) {
				byTurn = append(byTurn, nil)
			}
			byTurn[turn] = append(byTurn[turn], row{a, &a.questions[turn]})
		}
	}
	byName := func(a, b row) int {
		return cmp.Or(strings.Compare(a.agent.Name, b.agent.Name), strings.Compare(a.agent.Run, b.agent.Run))
	}
	slices.SortFunc(agents, byName)
	for _, turn := range byTurn {
		// Those with the fewest questions first, and then the one that has waited longest.
		slices.SortFunc(turn, func(a, b row) int {
			fewer := cmp.Compare(len(a.agent.questions), len(b.agent.questions))
			return cmp.Or(fewer, a.question.Time.Compare(b.question.Time), byName(a, b))
		})
		questions = append(questions, turn...)
	}
	return questions, agents
}
