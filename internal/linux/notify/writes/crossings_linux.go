package writes

import (
	"path"
	"slices"
	"sync"
)

// crossings remembers the latest targets of a rename or link that failed with EXDEV. Most programs
// then copy the file, and for those the refusal explains nothing.
type crossings struct {
	mutex   sync.Mutex
	targets []string
}

func (c *crossings) add(target string) {
	const remembered = 16
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.targets = append(c.targets[max(0, len(c.targets)-remembered):], target)
}

// takeCopied returns the remembered target that a call creates, or "".
func (c *crossings) takeCopied(op Op) string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.targets) == 0 || op.Kind != Open && op.Kind != Mkdir && op.Kind != Symlink {
		return ""
	}
	target := path.Clean(op.Path)
	i := slices.Index(c.targets, target)
	if i < 0 {
		return ""
	}
	c.targets = slices.Delete(c.targets, i, i+1)
	return target
}
