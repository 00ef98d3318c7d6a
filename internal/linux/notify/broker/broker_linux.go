package broker

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// Config is what the broker decides by.
type Config struct {
	Gateway *filter.Gateway
	// Ruleset is the commands' Landlock ruleset. The broker takes it over.
	Ruleset int
	// Run is the run's id, and Init the pid from which all of its processes descend.
	Run  string
	Init int
	// Reachable reports whether the command may connect to the host's socket at a canonical path.
	Reachable func(path string) bool
	// Writable reports whether the command may write at a canonical path.
	Writable func(path string) bool
}

// Broker serves all commands of one sandbox.
type Broker struct {
	Config
	holders holders
	sockets socketTable
	ports   *ownPorts
	bound   recent[boundSocket, struct{}]

	// rulesetInUse keeps Ruleset open while a child may use it.
	rulesetInUse sync.RWMutex
}

// New returns a broker.
func New(config Config) *Broker {
	return &Broker{Config: config, holders: holders{init: config.Init}, ports: newOwnPorts()}
}

// Register adds the handlers for the calls that seccomp.Brokered traps, except kill.
func (b *Broker) Register(handlers notify.Handlers) {
	handlers.Add(b.socket, unix.SYS_SOCKET)
	handlers.Add(b.withSocket(b.bind, unix.EINVAL), unix.SYS_BIND)
	handlers.Add(b.withSocket(b.connect, unix.EISCONN), unix.SYS_CONNECT)
	handlers.Add(b.listen, unix.SYS_LISTEN)
	for _, table := range []map[int]change{changes(), legacyChanges()} {
		for number, how := range table {
			handlers.Add(func(c *notify.Call) error { return b.changeMetadata(c, how) }, number)
		}
	}
}

// OwnsSocket reports whether the sandbox bound the TCP socket with this inode.
func (b *Broker) OwnsSocket(inode uint64) bool { return b.ports.inodes.has(inode) }

// Close releases the ruleset and the copies of sockets.
func (b *Broker) Close() {
	b.sockets.close()
	b.rulesetInUse.Lock()
	defer b.rulesetInUse.Unlock()
	unix.Close(b.Ruleset)
	b.Ruleset = -1
}
