package child

// This file defines what a child and its parent send each other. Both are the
// same binary, so the structs are sent as they lie in memory.
//
// There are two SOCK_SEQPACKET sockets. Requests and their replies use one, in
// order. The other carries each Event from the child to the parent.

// Op is what a Request asks for.
type Op int32

// The first three are followed by a program, in messages of up to ChunkSize bytes.
const (
	// Run runs the program, and replies.
	Run Op = iota + 1
	// Spawn forks, and replies. The fork runs the program, with the first passed
	// descriptor as its own request socket. If the program does not end in an exec,
	// the fork replies there and goes on as a child like this one.
	Spawn
	// RunWhenOrphaned keeps the program, to run it if the parent dies.
	RunWhenOrphaned
	// Signal sends Request.Signal to a command. There is no reply.
	Signal
	// SetForeground makes a command, or the child itself for NoCommand, the
	// foreground process group of the child's terminal. There is no reply.
	SetForeground
	// PauseReaping leaves zombies unreaped until ResumeReaping, so that no pid
	// of a direct child is reused meanwhile. Only the first has a reply.
	PauseReaping
	ResumeReaping
	// KillDescendants replies once the child has none. It needs ChildList.
	KillDescendants
	// Exit kills the descendants and exits. There is no reply.
	Exit
)

// Flags qualify a Request.
type Flags int32

const (
	// ExitOnFailure makes sure that no command starts after a failed lockdown.
	ExitOnFailure Flags = 1 << iota
	// ConfinesSignals says that once the program has run, kill(-1) reaches only the child's descendants.
	ConfinesSignals
	// Main ends every other process when this command ends.
	Main
	// ToGroup signals the command's process group.
	ToGroup
	// ToAll signals every descendant if that can be done safely, and is otherwise ToGroup.
	ToAll
)

// Request is the first message of each request.
type Request struct {
	Op    Op
	Flags Flags
	// Command is a number below MaxCommands that the parent has chosen for a command, or NoCommand.
	Command int32
	Signal  int32
	// Size is that of the program.
	Size uint32
}

// Reply answers a request.
type Reply struct {
	// Sent is 1 for the first descriptor that a program sends, 2 for the next, and so on.
	// Such a message carries that descriptor, and the real reply follows.
	Sent  int32
	Errno int32
	// Call is the index of the call that failed, or NoCall.
	Call int32
}

// Event says that a command has stopped, continued or ended.
type Event struct{ Command, WaitStatus int32 }

// Bounds and special values.
const (
	// MaxCommands is how many commands a child can have running at once.
	MaxCommands = 1024
	// MaxPassed is how many descriptors one message can carry (the kernel's SCM_MAX_FD).
	MaxPassed = 253
	ChunkSize = 32 << 10
	NoCommand = -1
	NoCall    = -1
)

// A program is a Header, and then its calls, patches, slots and data.

// Header gives the number of each part's elements.
type Header struct{ Calls, Patches, Slots, _ uint32 }

// Kind says how an operand's value is to be read.
type Kind uint8

const (
	// Number is the value itself. As a result, it means that the result is dropped.
	Number Kind = iota
	// Address is an offset into the program's data.
	Address
	// Slot is the index of a descriptor that an earlier call returned. It is closed when the program ends.
	Slot
	// Passed is the index of a descriptor that came with the request. It is closed then too.
	Passed
	// Kept is one of the descriptors below, which stay open between programs.
	Kept
)

// The descriptors that a child keeps. Each is -1 until a program sets it.
const (
	Requests = iota
	Events
	// ChildSignals is readable when a SIGCHLD has come.
	ChildSignals
	// Terminal is the child's controlling terminal.
	Terminal
	// ChildList is /proc/thread-self/children. If it is open, the child kills its
	// descendants before it exits, as the kernel does for the init of a pid namespace.
	ChildList
	// Ruleset is a Landlock ruleset for the commands.
	Ruleset
	// Pid is no descriptor: a command's program stores its own pid there.
	Pid
	keptCount
)

// Call is one system call.
type Call struct {
	Values [6]uint64
	// Tolerated has a bit for each errno after which the program goes on, Skip calls later.
	Tolerated [2]uint64
	Skip      uint32
	// Patches is how many of the program's patches to apply just before this call, starting at FirstPatch.
	FirstPatch, Patches uint32
	Result              uint32
	Trap                uint16
	Kinds               [6]Kind
	ResultKind          Kind
}

// Patch stores an address (8 bytes) or a descriptor (4 bytes) in a struct in the program's data.
type Patch struct {
	Offset, Value uint32
	Kind          Kind
	_             [7]byte
}
