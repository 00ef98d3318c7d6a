package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

const (
	minWidth, minHeight = 60, 16
	detailLines         = 5
	messageLines        = 2
)

// render returns exactly height lines: a summary, the questions, the agents, the selected row's details, and the keys.
func (v *view) render(width, height int, now time.Time) []string {
	if width < minWidth || height < minHeight {
		v.selected = nil // no key may act on a row that cannot be seen
		return padded([]string{fit(fmt.Sprintf("top needs %dx%d; q quits", minWidth, minHeight), width)}, height)
	}
	bottom := slices.Concat(
		padded(v.details(width, now), detailLines), padded(v.status(width, now), messageLines),
		[]string{inverted + fit(v.help(now), width) + plain},
	)
	room := height - len(bottom)
	nameWidth := len("WAITING")
	for _, r := range v.agents {
		nameWidth = min(max(nameWidth, len(r.agent.Name)), width/5)
	}
	lines := []string{bold + fit(v.summary(), width) + plain}
	if len(v.questions) > 0 {
		questions := questionTable{nameWidth, width - nameWidth - questionFigures}
		line := func(r row) string { return questions.line(r, now) }
		shown := v.list(v.questions, &v.questionsTop, max(room/3, 2), width, line)
		lines = append(lines, yellow+questions.heading()+plain)
		lines = append(lines, shown...)
	}
	agents := agentTable{nameWidth, width - nameWidth - agentFigures}
	lines = append(lines, bold+agents.heading()+plain)
	lines = append(lines, v.list(v.agents, &v.agentsTop, room-len(lines), width, agents.line)...)
	return append(padded(lines, room), bottom...)
}

func padded(lines []string, count int) []string {
	return append(lines, make([]string, max(0, count-len(lines)))...)[:count]
}

func (v *view) summary() string {
	var load float64
	var memory int64
	for _, r := range v.agents {
		load += r.agent.load
		memory += r.agent.MemoryBytes
	}
	return fmt.Sprintf("carrel top   agents: %d   waiting: %d   CPU: %.0f%%   memory: %s",
		len(v.agents), len(v.questions), 100*load, textutil.ShortSize(memory))
}

// list draws as many rows as fit in room, and scrolls top so that the selected one is among them.
func (v *view) list(rows []row, top *int, room, width int, line func(row) string) (lines []string) {
	if len(rows) > room {
		room-- // for the line that says so
	}
	isSelected := func(r row) bool { return r.id() == v.selection.id }
	if selected := slices.IndexFunc(rows, isSelected); selected >= 0 {
		*top = min(max(*top, selected-room+1), selected)
	} else if len(rows) > 0 && rows[0].question != nil {
		*top = 0 // the most urgent are first
	}
	*top = max(0, min(*top, len(rows)-room))
	end := min(*top+room, len(rows))
	for _, r := range rows[*top:end] {
		if isSelected(r) {
			lines = append(lines, inverted+"> "+line(r)+plain)
		} else {
			lines = append(lines, "  "+line(r))
		}
	}
	if len(rows) > room {
		lines = append(lines, fit(fmt.Sprintf("  (%d to %d of %d)", *top+1, end, len(rows)), width))
	}
	return lines
}

// questionTable and agentTable hold the widths of the columns that vary. The constants are those of all the rest.
type (
	questionTable struct{ name, host int }
	agentTable    struct{ name, command int }
)

const (
	questionFormat  = "%s %s %5s %7s"
	questionFigures = 17
	agentFormat     = "%s %5s %5s %5s %5s %6s %-5s %s"
	agentFigures    = 40
)

func (t questionTable) heading() string {
	return "  " + fmt.Sprintf(questionFormat, fit("WAITING", t.name), fit("FOR", t.host), "CONNS", "LEFT")
}

func (t questionTable) line(r row, now time.Time) string {
	q := r.question
	return fmt.Sprintf(questionFormat, fitEnd(r.agent.Name, t.name), fitEnd(q.Target, t.host), fmt.Sprint(q.Count),
		roughly(q.Deadline.Sub(now)))
}

func (t agentTable) heading() string {
	return "  " + fmt.Sprintf(agentFormat, fit("AGENT", t.name), "CPU", "MEM", "SENT", "RECV", "DENIED", "DRAFT",
		fit("COMMAND", t.command))
}

func (t agentTable) line(r row) string {
	a := r.agent
	if !a.Answers {
		state := fit("(no answer yet)", t.command)
		return fmt.Sprintf(agentFormat, fitEnd(a.Name, t.name), "", "", "", "", "", "", state)
	}
	draft := "-"
	if len(a.Drafts) > 0 {
		draft = "yes"
	}
	return fmt.Sprintf(agentFormat, fitEnd(a.Name, t.name), fmt.Sprintf("%.0f%%", 100*a.load),
		textutil.ShortSize(a.MemoryBytes), textutil.ShortSize(a.SentBytes), textutil.ShortSize(a.ReceivedBytes),
		fmt.Sprint(min(a.Denied, 999_999)), draft, fit(a.Command(), t.command))
}

// details describes the selected row: all of a question's host, or an agent and its recent denials.
func (v *view) details(width int, now time.Time) []string {
	rule := func(title string) string {
		line := fit("-- "+title+" "+strings.Repeat("-", width), width+1)
		return bold + strings.TrimSuffix(line, "~") + plain
	}
	id := v.selection.id
	switch {
	case id == rowID{}:
		return []string{rule("no agent is running")}
	case v.selected == nil && id.target == "":
		return []string{rule(id.Name + " has ended")}
	case v.selected == nil:
		return []string{rule(id.Name + " no longer waits for"), fitEnd(id.target, width)}
	}
	a := v.selected.agent
	if q := v.selected.question; q != nil {
		host := wrap(q.Target, width)
		if len(host) >= detailLines {
			host = []string{fitEnd(q.Target, width)}
		}
		return slices.Concat([]string{rule(a.Name + " waits for")}, host, []string{
			fit("running: "+a.Command(), width), fitEnd("by "+q.Rule, width),
			fitEnd("s saves to "+cmp.Or(a.ProfileFile, "no file: the agent has only presets and flags"), width),
		})
	}
	about := slices.Concat(a.LabelPairs(), []string{a.Workdir}, a.Profiles)
	if len(a.Drafts) > 0 {
		about = append(about, "draft of "+strings.Join(a.Drafts, ", "))
	}
	lines := []string{rule(fmt.Sprintf("%s, run %s", a.Name, a.Run)), fit(strings.Join(about, "  "), width)}
	for _, d := range a.denials {
		head := fmt.Sprintf("%4s ago %6s denied %-7s ", roughly(now.Sub(d.Time)), fmt.Sprint(d.Count, "x"), d.Kind)
		lines = append(lines, fit(head, len(head))+fitEnd(d.Target, width-len(head)))
	}
	return lines
}

func (v *view) status(width int, now time.Time) []string {
	if run := v.stopping; run != nil {
		return []string{yellow + fit(fmt.Sprintf("Stop %s (run %s)? y stops it", run.Name, run.Run), width) + plain}
	}
	if now.After(v.messageUntil) {
		return nil
	}
	return wrap(v.message, width)
}

// help lists the keys that would do something now.
func (v *view) help(now time.Time) string {
	const always = "q quit  Tab/arrows move"
	switch {
	case v.selected == nil || !v.selection.isSettled(now):
		return always
	case v.selected.question == nil:
		return always + "  x stop  o shell"
	}
	return always + "  a allow  s allow+save  r refuse  x stop  o shell"
}

// roughly gives a time in one unit.
func roughly(d time.Duration) string {
	switch {
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}
