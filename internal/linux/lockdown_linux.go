package linux

import (
	"github.com/carrel-sandbox/carrel/internal/backend"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/mount"
)

// Isolation says who has made init's namespaces.
type Isolation int

const (
	// Native means that init was cloned into empty namespaces, and must set them up.
	Native Isolation = iota
	// Bubblewrap has set them up, and installed the seccomp filter.
	Bubblewrap
	// NoNamespaces leaves init outside the commands' Landlock domain and filters. That
	// keeps them from tracing it, and lets it clean up after a dead supervisor.
	NoNamespaces
)

// Lockdown is all that decides which system calls a start makes.
type Lockdown struct {
	Isolation Isolation
	Host      Host
	Plan      *mount.Plan
	// Proc is for Native, and Rules for NoNamespaces.
	Proc  mounts.Proc
	Rules []landlock.Rule
	// TrapsLookups sends every open and stat to the supervisor, for NoNamespaces.
	TrapsLookups bool
	// Passed and Measured are as in backend.Spec.
	Passed   []backend.File
	Measured bool
}

// A stage is one list of calls, which is sent to one process.
type stage int

const (
	// withoutPlan runs in init at once, while the supervisor may still be resolving the policy.
	// Its sockets let the supervisor open the gateway while the next stage runs.
	withoutPlan stage = iota
	// inInit runs once. Every later process inherits what it has done.
	inInit
	// inNewLeader runs in a fork of init, which is to lead the session of a later command's terminal.
	inNewLeader
	// inLeader runs if a command has a terminal: in that fork, or for the main command in init.
	inLeader
	// inCommand runs for each command: in a fork of the leader if there is one, and else of init.
	// If the sandbox has limits, the supervisor has put that fork under them by then: see process.fork.
	inCommand
)

type step struct {
	stage  stage
	needed bool
	add    func(*builder)
}

// steps lists all that happens from init's fork to a command's exec, in order. Before the first,
// the fork has blocked every signal, closed every descriptor but its two sockets, and dropped
// the supervisor's memory: see child.Fork. c is the zero value for the first two stages.
func (l *Lockdown) steps(c *backend.Command) []step {
	const always = true
	var (
		native     = l.Isolation == Native
		bubblewrap = l.Isolation == Bubblewrap
		namespaces = native || bubblewrap
		nested     = l.Plan.Nested
		terminal   = c.Uses(backend.Terminal)
	)
	return []step{
		{withoutPlan, always, (*builder).resetSignalHandlers},
		{withoutPlan, !bubblewrap, (*builder).openChildSignals},
		{withoutPlan, always, (*builder).startSession},
		{withoutPlan, native, (*builder).mapUser},
		{withoutPlan, native, (*builder).finishNamespaces},
		{withoutPlan, native, (*builder).allowPing},
		{withoutPlan, namespaces, (*builder).sendGatewaySockets},

		{inInit, native && !l.Host.GVisor, (*builder).mountRoot},
		{inInit, l.Host.GVisor, (*builder).mountRootInGVisor},
		{inInit, native && nested, (*builder).coverRootWithCopy},
		{inInit, nested, (*builder).enterCopyOfRoot},
		{inInit, namespaces, (*builder).sendHandles},
		{inInit, always, (*builder).dropPrivileges},
		{inInit, namespaces && l.landlock() >= landlock.Usable, (*builder).restrictFiles},
		{inInit, !namespaces && l.landlock() >= landlock.Scopes, (*builder).confineSignals},
		{inInit, !namespaces, (*builder).adoptOrphans},
		{inInit, !namespaces, (*builder).prepareRuleset},
		// This forbids most of what went before.
		{inInit, native, (*builder).filterSystemCalls},
		{inInit, l.Host.GVisor, (*builder).filterForGVisor},
		{inInit, always, (*builder).becomeNonDumpable},

		{inNewLeader, always, (*builder).keepEventSocket},
		{inNewLeader, always, (*builder).openChildSignals},
		{inNewLeader, always, (*builder).startSession},
		{inLeader, !l.Host.GVisor, (*builder).openTerminal},
		{inLeader, l.Host.GVisor, (*builder).openTerminalByPath},

		{inCommand, c.IsMain() || terminal, (*builder).startProcessGroup},
		{inCommand, !c.IsMain() && !terminal, (*builder).startSession},
		{inCommand, terminal && c.Foreground, (*builder).takeForeground},
		{inCommand, always, (*builder).enterWorkingDirectory},
		{inCommand, always, (*builder).gatherFiles},
		{inCommand, !namespaces, (*builder).enforceRuleset},
		{inCommand, always, (*builder).filterCommand},
		{inCommand, l.trapFilter(c) != "", (*builder).sendSeccompListener},
		{inCommand, always, (*builder).placeFiles},
		{inCommand, always, (*builder).restoreCallersSettings},
		{inCommand, always, (*builder).execute},
	}
}

// builder makes one list, and remembers the descriptors that the list's later steps or the supervisor need.
type builder struct {
	*sys.List
	*Lockdown
	command *backend.Command
	// eventSocket is a new leader's end of the socket for its events.
	eventSocket int
	// terminalPath is for openTerminalByPath.
	terminalPath string
	// err is the first failure to make the list.
	err error

	// These are sent to the supervisor.
	gatewaySockets                       []sys.FD
	mountNamespace, root, home, segments sys.FD
	terminalMaster, seccompListener      sys.FD
	// files are the sources of command.Files.
	files []sys.FD
}

func (l *Lockdown) newBuilder(list *sys.List, command *backend.Command) *builder {
	return &builder{List: list, Lockdown: l, command: command}
}

// add appends the steps of a stage.
func (b *builder) add(s stage) *builder {
	for _, step := range b.steps(b.command) {
		if step.stage == s && step.needed {
			step.add(b)
		}
	}
	return b
}

func (b *builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}
