package gitdir

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/mounts"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// isInner reports whether a caller is in a mount namespace that the command has made.
func (b *Broker) isInner(c *notify.Call) bool {
	var callers, own unix.Stat_t
	callersErr := unix.Stat(c.ProcPath("ns/mnt"), &callers)
	ownErr := unix.Fstat(b.Mounts.MountNamespace, &own)
	return callersErr != nil || ownErr != nil || callers.Ino != own.Ino
}

// innerSandboxMayWrite keeps the broker from undoing the rules of a sandbox inside this one. There the git folder
// is read-only in any case, so the mount beneath it tells: that is read-only if the inner sandbox means it to be.
func (b *Broker) innerSandboxMayWrite(c *notify.Call, top string) bool {
	if !b.isInner(c) {
		return true
	}
	table, err := os.ReadFile(c.ProcPath("mountinfo"))
	if err != nil {
		return false
	}
	const idField, parentField, pathField, optionsField = 0, 1, 4, 5
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(top)
	writable := map[string]bool{}
	parentID := ""
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= optionsField {
			continue
		}
		writable[fields[idField]] = strings.HasPrefix(fields[optionsField], "rw")
		if fields[pathField] == escaped {
			parentID = fields[parentField] // the last is on top
		}
	}
	return writable[parentID]
}

func mountsOf(c *notify.Call) (mounts.Live, error) {
	namespace, err := c.OpenProc("ns/mnt", unix.O_RDONLY)
	if err != nil {
		return mounts.Live{}, err
	}
	root, err := c.OpenProc("root", unix.O_PATH)
	if err != nil {
		unix.Close(namespace)
		return mounts.Live{}, err
	}
	return mounts.Join(namespace, root)
}
