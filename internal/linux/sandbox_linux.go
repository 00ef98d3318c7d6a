package linux

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/gvisor"
	sys "github.com/carrel-sandbox/carrel/internal/linux/forkexec"
	"github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"
	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/mount"
)

// Sandbox has the methods of backend.Sandbox that all Linux backends share.
type Sandbox struct {
	*pid1.Init
	// Mounts is set by a backend that has a mount namespace, once the lockdown is done.
	Mounts mounts.Live
	// Handlers returns those for the trapped calls of the commands that are Observed, or of the others.
	// Set it before the first command starts.
	Handlers func(observed bool) notify.Handlers

	lockdown *Lockdown
	setup    sentList
	sockets  socketSupply

	trapping sync.Mutex
	// trapped has a server for each answer to Command.Observed, once it is needed.
	trapped map[bool]*notify.Server
}

// sentList is a list that init has been sent.
type sentList struct {
	*builder
	*sys.Pending
}

// Begin has a new init take the steps that need no plan. SetLockdown must come next.
func Begin(init *pid1.Init, isolation Isolation) *Sandbox {
	s := &Sandbox{Init: init, trapped: map[bool]*notify.Server{}}
	host := Host{UID: os.Geteuid(), GID: os.Getegid(), GVisor: gvisor.IsKernel()}
	bare := &Lockdown{Isolation: isolation, Host: host, Plan: &mount.Plan{}}
	const callsWithoutPlan = 100
	b := bare.newBuilder(&sys.List{}, &backend.Command{})
	b.Grow(callsWithoutPlan)
	b.add(withoutPlan)
	s.sockets.first = sentList{b, s.Ask(child.Request{Op: child.Run, Flags: child.ExitOnFailure}, b.List)}
	return s
}

// SetLockdown gives the sandbox its plan.
func (s *Sandbox) SetLockdown(lockdown *Lockdown) {
	s.Resource = pid1.MarkResource(lockdown.Plan.Nested, lockdown.Host.GVisor)
	s.lockdown = lockdown
}

// NewSandbox is Begin and SetLockdown.
func NewSandbox(init *pid1.Init, lockdown *Lockdown) *Sandbox {
	s := Begin(init, lockdown.Isolation)
	s.SetLockdown(lockdown)
	return s
}

// StartLockdown does not wait, so that the supervisor can work meanwhile.
func (s *Sandbox) StartLockdown() error {
	b := s.lockdown.newBuilder(&sys.List{}, &backend.Command{}).add(inInit)
	if b.err != nil {
		return b.err
	}
	request := child.Request{Op: child.Run, Flags: child.ExitOnFailure}
	if s.lockdown.Isolation == NoNamespaces && s.lockdown.landlock() >= landlock.Scopes {
		request.Flags |= child.ConfinesSignals
	}
	s.setup = sentList{b, s.Ask(request, b.List)}
	return nil
}

// Handles are the descriptors that init has sent. The caller closes them.
type Handles struct {
	// These are -1 unless the sandbox has namespaces, or for Ruleset has none.
	MountNamespace, Root, Ruleset int
	Home, Segments                *os.File
	// Network is the network namespace. Only PeekAtMounts gives it.
	Network *os.File
}

// AwaitLockdown waits until every wall stands.
func (s *Sandbox) AwaitLockdown() (Handles, error) {
	restoreErr := s.RestoreCPUs() // the supervisor has nothing more to do meanwhile
	sent, err := s.Await(s.setup.Pending)
	b := s.setup.builder
	s.setup = sentList{}
	// If a step of the first list has failed, init has exited over that.
	if early := s.sockets.firstError(); early != nil && !errors.Is(early, io.EOF) {
		sent.Close()
		return b.handles(nil), early
	}
	if err != nil {
		return b.handles(sent), err
	}
	if restoreErr != nil {
		sent.Close()
		return b.handles(nil), restoreErr
	}
	return b.handles(sent), nil
}

// PeekAtMounts returns the handles of the mounts that another program has made, before the lockdown.
func (s *Sandbox) PeekAtMounts() (Handles, error) {
	bare := &Lockdown{Plan: &mount.Plan{}}
	b := bare.newBuilder(&sys.List{}, nil)
	b.sendHandles()
	network := b.open("/proc/self/ns/net", unix.O_RDONLY).Returns("network namespace")
	b.Send(network)
	sent, err := s.Await(s.Ask(child.Request{Op: child.Run}, b.List))
	handles := b.handles(sent)
	handles.Network = fileOrNil(sent.FD(network), "network namespace")
	return handles, err
}

func (b *builder) handles(sent sys.Result) Handles {
	return Handles{
		MountNamespace: sent.FD(b.mountNamespace),
		Root:           sent.FD(b.root),
		Ruleset:        sent.FD(sys.Ruleset),
		Home:           fileOrNil(sent.FD(b.home), b.Plan.Home),
		Segments:       fileOrNil(sent.FD(b.segments), segmentsPath),
	}
}

func fileOrNil(fd int, name string) *os.File {
	if fd < 0 {
		return nil
	}
	return os.NewFile(uintptr(fd), name)
}

// socketSupply holds the sockets that init made in its first list, until the gateway asks for them.
type socketSupply struct {
	mutex sync.Mutex
	first sentList
	spare []spareSocket
	// err is that list's.
	err error
}

type spareSocket struct {
	socketKind
	fd int
}

// take returns -1 if there is no such socket. With the zero kind, it only receives them all.
func (s *socketSupply) take(kind socketKind) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.first.Pending != nil {
		var sent sys.Result
		sent, s.err = s.first.Wait()
		for i, socket := range s.first.gatewaySockets {
			s.spare = append(s.spare, spareSocket{gatewaySockets[i], sent.FD(socket)})
		}
		s.first = sentList{}
	}
	i := slices.IndexFunc(s.spare, func(spare spareSocket) bool { return spare.socketKind == kind })
	if i < 0 {
		return -1
	}
	fd := s.spare[i].fd
	s.spare = slices.Delete(s.spare, i, i+1)
	return fd
}

func (s *socketSupply) firstError() error {
	s.take(socketKind{})
	return s.err
}

func (s *socketSupply) close() {
	s.take(socketKind{})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, spare := range s.spare {
		unix.Close(spare.fd)
	}
	s.spare = nil
}

// Socket returns a new socket of the sandbox's network namespace.
func (s *Sandbox) Socket(domain, kind int) (int, error) {
	if fd := s.sockets.take(socketKind{domain, kind}); fd >= 0 {
		return fd, nil
	}
	list := &sys.List{}
	socket := sendSocket(list, socketKind{domain, kind})
	sent, err := s.Run(list)
	return sent.FD(socket), err
}

// serveTrapped takes over a command's seccomp listener.
func (s *Sandbox) serveTrapped(listener int, observed bool) {
	s.trapping.Lock()
	defer s.trapping.Unlock()
	if s.trapped[observed] == nil {
		s.trapped[observed] = notify.NewServer(s.Handlers(observed))
	}
	s.trapped[observed].Serve(listener)
}

// Close kills what is left, waits for it, and returns what all of it used.
func (s *Sandbox) Close() syscall.Rusage {
	usage := s.Init.Close()
	s.sockets.close()
	s.trapping.Lock()
	defer s.trapping.Unlock()
	for _, server := range s.trapped {
		server.Close()
	}
	return usage
}
