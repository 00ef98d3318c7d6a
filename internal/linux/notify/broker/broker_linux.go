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
	// SharedMemory is the canonical path of the folder that stands for /dev/shm.
	SharedMemory string
	// Reachable reports whether the command may connect to the host's socket at a canonical path.
	Reachable func(path string) bool
	// Readable reports whether the command may read the file, or list the folder, at a canonical path.
	Readable func(path string, isFolder bool) bool
	// Writable reports whether the command may write at a canonical path.
	Writable func(path string) bool
}

// Broker serves all commands of one sandbox.
type Broker struct {
	Config
	holders    holders
	sockets    socketTable
	ports      *ownPorts
	handshakes handshakes
	bound      recent[boundSocket, struct{}]
	shown      shownSockets
	datagrams  datagramNetwork
	watchers   watchers
	terminals  terminals

	// binding is held from before a socket's file is made until it is on record as the sandbox's own.
	// Otherwise a client that has just seen the file appear would be refused. See findSocket.
	binding sync.RWMutex
	// rulesetInUse keeps Ruleset open while a child may use it.
	rulesetInUse sync.RWMutex
}

// New returns a broker.
func New(config Config) *Broker {
	b := &Broker{Config: config, ports: newOwnPorts()}
	b.handshakes = handshakes{ports: b.ports, pending: map[int]*handshake{}}
	b.holders.init = config.Init
	b.sockets.holders = &b.holders
	b.datagrams.holders = &b.holders
	b.datagrams.answerDNS = config.Gateway.AnswerDNS
	return b
}

// RegisterDevices adds the handlers that serve /dev/shm and terminals. Call it before an observer's
// Register, which would report those paths as refused.
func (b *Broker) RegisterDevices(handlers notify.Handlers) {
	for _, table := range []map[int]pathCall{deviceCalls(), legacyDeviceCalls()} {
		for number, call := range table {
			handlers.AddQuick(func(c *notify.Call) error { return b.serveDevice(c, call) }, number)
		}
	}
	handlers.Add(b.terminals.openPeer, unix.SYS_IOCTL)
}

// Register adds the handlers for the other calls that seccomp.Brokered traps, except kill.
func (b *Broker) Register(handlers notify.Handlers) {
	handlers.Add(b.socket, unix.SYS_SOCKET)
	handlers.Add(b.datagramPair, unix.SYS_SOCKETPAIR)
	handlers.Add(b.withSocket(b.bind, b.bindDatagram, unix.EINVAL), unix.SYS_BIND)
	handlers.Add(b.withSocket(b.connect, b.connectDatagram, unix.EISCONN), unix.SYS_CONNECT)
	handlers.Add(b.listen, unix.SYS_LISTEN)
	handlers.AddQuick(b.getName, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME)
	handlers.AddQuick(b.getOption, unix.SYS_GETSOCKOPT)
	handlers.AddQuick(b.ifDatagram(b.datagrams.setOption), unix.SYS_SETSOCKOPT)
	handlers.AddQuick(b.ifDatagram(b.send), unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG)
	handlers.AddQuick(b.ifDatagram(b.receive), unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG)

	for _, table := range []map[int]change{changes(), legacyChanges()} {
		for number, how := range table {
			handlers.Add(func(c *notify.Call) error { return b.changeMetadata(c, how) }, number)
		}
	}
	handlers.Add(func(c *notify.Call) error { return b.newWatcher(c, c.Int(0)) }, unix.SYS_INOTIFY_INIT1)
	handlers.Add(withoutCapabilities(b.addWatch), unix.SYS_INOTIFY_ADD_WATCH)
	handlers.AddQuick(func(c *notify.Call) error { return b.access(c, c.Int(0), 1, 0) }, unix.SYS_FACCESSAT)
	handlers.AddQuick(func(c *notify.Call) error { return b.access(c, c.Int(0), 1, c.Int(3)) }, unix.SYS_FACCESSAT2)
	b.registerLegacy(handlers)
	registerProcessCalls(handlers)
}

// OwnsSocket reports whether the sandbox bound the TCP socket with this inode.
func (b *Broker) OwnsSocket(inode uint64) bool { return b.ports.asked.has(inode) }

// Close releases the ruleset, and the broker's copies of descriptors.
func (b *Broker) Close() {
	b.sockets.close()
	b.datagrams.close()
	b.watchers.close()
	b.terminals.close()
	b.rulesetInUse.Lock()
	defer b.rulesetInUse.Unlock()
	unix.Close(b.Ruleset)
	b.Ruleset = -1
}
