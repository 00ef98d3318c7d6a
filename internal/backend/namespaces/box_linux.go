package namespaces

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/nested"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/observe"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/internal/linux/remount"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/netns"
)

// GatewaySockets are those that every gateway asks for. Any other costs a round trip.
var GatewaySockets = []pid1.SocketKind{
	{Domain: unix.AF_NETLINK, Type: unix.SOCK_RAW},
	{Domain: unix.AF_INET, Type: unix.SOCK_STREAM}, {Domain: unix.AF_INET6, Type: unix.SOCK_STREAM},
	{Domain: unix.AF_INET, Type: unix.SOCK_STREAM}, {Domain: unix.AF_INET6, Type: unix.SOCK_STREAM},
	{Domain: unix.AF_INET, Type: unix.SOCK_DGRAM}, {Domain: unix.AF_INET, Type: unix.SOCK_STREAM},
}

// Box is a backend.Box whose init ran Furnish.
type Box struct {
	*pid1.Process
	Spec *backend.Spec
	// Explain adds the cause and the mend to a failure of init's.
	Explain func(error) error
	// Inspect, if set, checks or finishes the mounts before the command starts.
	Inspect func(mounts.Live) error

	live mounts.Live
	// held are live, once it is open, and the handles of later grants.
	held    []mounts.Live
	watches []*remount.Watch
	trapped *notify.Server
	// annexed are the later grants whose own paths are only links.
	annexed []string
}

// Ready opens the gateway while the walls go up in the sandbox's own process.
func (b *Box) Ready() (handles backend.Handles, err error) {
	attachErr := b.Spec.Gateway.Attach(netns.New(b.Socket))
	// If init failed, that is the cause and the gateway's trouble only its effect.
	fds, err := b.Process.Ready()
	if err != nil {
		return handles, b.Explain(err)
	}
	handles.Init = b.Pid()
	namespace, root, rest := fds[0], fds[1], fds[2:]
	if b.Spec.Plan.Home != "" {
		handles.Home, rest = os.NewFile(uintptr(rest[0]), b.Spec.Plan.Home), rest[1:]
	}
	if b.Spec.Measured {
		handles.Segments, rest = os.NewFile(uintptr(rest[0]), segments), rest[1:]
	}
	if len(rest) > 0 {
		handles.Terminal = os.NewFile(uintptr(rest[0]), "private terminal")
	}
	live, err := mounts.Join(namespace, root)
	if err != nil {
		return handles, err
	}
	b.live, b.held = live, []mounts.Live{live}
	if err = attachErr; err == nil && b.Inspect != nil {
		err = b.Inspect(live)
	}
	if err == nil && b.Spec.Measured {
		handles.Private, err = openPrivate(live, b.Spec.Plan)
	}
	if err != nil || len(b.Spec.Plan.Guards) == 0 {
		return handles, err
	}
	return handles, b.guard(live, b.Spec.Plan.Guards, b.Spec.Relaid)
}

func (b *Box) guard(live mounts.Live, guards []mount.Guard, relaid func(mount.Guard, error)) error {
	if b.Spec.Plan.Nested {
		relaid = holdNested(relaid)
	}
	watch, err := remount.Start(live, guards, relaid)
	if err == nil {
		b.watches = append(b.watches, watch)
	}
	return err
}

// Start runs the command.
func (b *Box) Start() error {
	if listenedFilter(b.Spec.Plan, &b.Spec.Command) == "" {
		return b.Process.Start()
	}
	handlers := notify.Handlers{}
	if b.Spec.Observed {
		observe.Observer{Report: b.Spec.Observe}.Register(handlers)
	}
	if b.Spec.Plan.Nested {
		nested.Register(handlers)
	}
	b.trapped = notify.NewServer(handlers)
	return b.StartWith(b.trapped.Serve)
}

// Close keeps the watch until the last process is gone.
func (b *Box) Close() syscall.Rusage {
	usage := b.Process.Close()
	for _, watch := range b.watches {
		watch.Close()
	}
	for _, live := range b.held {
		live.Close()
	}
	if b.trapped != nil {
		b.trapped.Close()
	}
	return usage
}
