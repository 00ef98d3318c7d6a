package bwrap

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/linux"
	"github.com/carrel-sandbox/carrel/internal/linux/hostcheck"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// layout is a plan as bubblewrap's options.
type layout struct {
	installed
	plan    *mount.Plan
	options [][]string
	// inputs are the descriptors that the options name, numbered from first.
	first  int
	inputs []input
	// staged are generated files that bubblewrap only writes, and carrel mounts. bubblewrap cannot mount
	// on a link. It also deletes the source of a file that it mounts, and such a mount cannot be copied.
	staged []stagedFile
	// sealed are the mounts to make read-only once they are filled.
	sealed []string
	// large means that bubblewrap only makes the namespaces and /proc, and carrel then mounts the plan.
	large bool
}

// input is a path of the host's to open, or else text to read.
type input struct{ source, target, text string }

type stagedFile struct{ at, belongs string }

// maxSteps is the largest plan that bubblewrap mounts. It reads the whole mount table
// again for each mount, needs a descriptor for each, and takes only 9,000 arguments.
const maxSteps = 256

func arrange(plan *mount.Plan, found installed, firstDescriptor int) *layout {
	l := &layout{installed: found, plan: plan, first: firstDescriptor, sealed: []string{"/"}}
	// Not --unshare-all, which goes on without a user namespace. Not
	// --die-with-parent, which fires when a thread ends.
	l.add("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup")
	l.add("--as-pid-1", "--cap-drop", "ALL", "--hostname", backend.Hostname, "--chdir", "/")
	if plan.Nested {
		l.add("--cap-add", "CAP_SYS_CHROOT") // init drops it
	}
	if linux.KeepsSetfcap(plan, os.Geteuid()) {
		l.add("--cap-add", "CAP_SETFCAP")
	}
	if len(plan.Steps) > maxSteps {
		l.large = true
		// Only init sees this tree, and it is gone before init locks itself down.
		l.add("--dev-bind", "/", "/", "--proc", "/proc")
		return l
	}
	for _, step := range plan.Steps {
		l.addStep(step)
	}
	for _, path := range l.sealed {
		l.add("--remount-ro", path)
	}
	return l
}

// copiesMounts is true if the supervisor will copy bubblewrap's mounts: onto an overlay, or for a nested sandbox.
func copiesMounts(plan *mount.Plan) bool {
	return plan.Nested || slices.ContainsFunc(plan.Steps, func(step mount.Step) bool { return step.Op == mount.BindOverlay })
}

func isBoundReadOnly(step mount.Step) bool {
	return step.Op == mount.BindRead || step.Op == mount.ReadOnly || step.Op == mount.BindOverlay
}

func (l *layout) add(words ...string) { l.options = append(l.options, words) }

// descriptor adds an input, and returns the number that it will have in bubblewrap.
func (l *layout) descriptor(in input) string {
	l.inputs = append(l.inputs, in)
	return strconv.Itoa(l.first + len(l.inputs) - 1)
}

func (l *layout) bind(option, path string) {
	source := path
	if path == l.plan.Home && l.plan.HomeSource != "" {
		source = l.plan.HomeSource
	}
	fd := l.descriptor(input{source: source, target: path})
	if l.bindsDescriptors && option != "--dev-bind" {
		l.add(option+"-fd", fd, path)
	} else {
		l.add(option, "/proc/self/fd/"+fd, path)
	}
}

func (l *layout) addStep(step mount.Step) {
	switch {
	case l.plan.InKeptHome(step) && (step.Op == mount.Folder || step.Op == mount.Symlink):
	case step.Op == mount.BindDevice:
		l.bind("--dev-bind", step.Path)
	case step.Op == mount.Folder:
		l.add("--dir", step.Path)
		if step.Sealed {
			l.add("--chmod", fmt.Sprintf("%#o", mount.SealedMode), step.Path)
		}
	case step.Op == mount.Symlink:
		l.add("--symlink", step.Text, step.Path)
	case step.Op == mount.Generated, step.Op == mount.Hide && step.Text != "":
		l.generate(step)
	case step.IsLink: // package remount mounts it, before the command starts
	// Not --tmp-overlay, which older versions lack and which takes no descriptor. carrel adds the upper layer.
	case isBoundReadOnly(step):
		l.bind("--ro-bind", step.Path)
	case step.Op == mount.BindWrite, l.plan.IsKeptHome(step):
		// The pins go on a first mount, and a second covers them.
		l.bind("--bind", step.Path)
		if len(step.Pinned) > 0 {
			l.tmpfs("0755", step.Pinned...)
			l.bind("--bind", step.Path)
		}
	case step.Op == mount.Private:
		l.tmpfs(step.PrivateMode(), step.Path)
		pinned := slices.Clone(step.Pinned)
		slices.Reverse(pinned)
		l.tmpfs("0755", pinned...)
	case step.Op == mount.Hide && step.IsFolder:
		l.tmpfs(step.MaskMode(), step.Path)
		l.sealed = append(l.sealed, step.Path)
	case step.Op == mount.Hide:
		l.add("--ro-bind", mount.MaskDevice, step.Path) // nodev, so that it cannot be opened
	case step.Op == mount.Devices:
		l.add("--dev", step.Path)
		l.sealed = append(l.sealed, step.Path)
	case step.Op == mount.Proc:
		l.proc()
	}
}

func (l *layout) tmpfs(mode string, paths ...string) {
	for _, path := range paths {
		l.add("--perms", mode, "--tmpfs", path)
	}
}

func (l *layout) generate(step mount.Step) {
	option, path := "--ro-bind-data", step.Path
	if step.CreateIn == "/" {
		option = "--file"
	} else if step.CreateIn == "" && (step.IsLink || copiesMounts(l.plan)) {
		option, path = "--file", fmt.Sprint(private.OwnFolder, "/staged-", len(l.staged))
		l.staged = append(l.staged, stagedFile{path, step.Path})
	}
	l.add("--perms", "0644", option, l.descriptor(input{text: step.Text}), path)
}

func (l *layout) proc() {
	l.add("--proc", "/proc")
	readOnly, hidden := hostcheck.ProcRules()
	for _, name := range hidden {
		if _, err := os.Lstat("/proc/" + name); err == nil {
			l.add("--ro-bind", mount.MaskDevice, "/proc/"+name)
		}
	}
	if readOnly && !l.plan.Nested {
		l.sealed = append(l.sealed, "/proc")
	}
}

func (l *layout) lines() []string {
	lines := make([]string, len(l.options))
	for i, option := range l.options {
		lines[i] = textutil.QuoteAll(option)
	}
	return lines
}
