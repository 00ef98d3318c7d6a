package draft

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// No user can put a quota on a folder, so a draft's size is polled. Walking it is slow, but it cannot
// have outgrown its limit unless the file system has lost that much free space, which is quick to ask.
// Others may free space meanwhile, so it is also walked now and then, for 1% of the time at most.
const (
	pollInterval    = 100 * time.Millisecond
	minWalkInterval = 2 * time.Second
	idleFactor      = 100
)

// size returns the space of the agent's files. A tree too deep to measure is over any limit.
func (d *Draft) size(copied int64) int64 {
	current, err := tree.OpenOwn(d.current())
	if err != nil {
		return 0
	}
	defer current.Close()
	usage, err := current.Measure("files", copied)
	if errors.Is(err, tree.ErrTooDeep) {
		return math.MaxInt64
	}
	return usage.Bytes
}

func freeSpace(path string) int64 {
	var stat unix.Statfs_t
	_ = unix.Statfs(path, &stat)                 // the walks go on all the same
	return int64(stat.Bfree) * int64(stat.Bsize) //nolint:unconvert,nolintlint // it is narrower on macOS
}

// Poll calls exceeded, once, if the draft outgrows its limit before it is closed.
//
// Each walk also records the bases of new changes. In a sandbox that stays for hours, that lets a later
// change of the same file on the host be merged.
func (u *Use) Poll(exceeded func(error)) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	u.stopPolling = func() {
		close(stop)
		<-stopped
	}
	free := freeSpace(u.draft.path)
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		size := u.start.Size
		nextWalk := time.Now().Add(minWalkInterval)
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
			began := time.Now()
			due := began.After(nextWalk)
			freeNow := freeSpace(u.draft.path)
			free = max(free, freeNow)
			if !due && size+free-freeNow <= u.limit {
				continue
			}
			free = freeNow
			size = u.draft.size(u.start.Copied)
			if size > u.limit {
				exceeded(u.tooLarge(size))
				return
			}
			if due {
				u.recordMeanwhile()
				nextWalk = time.Now().Add(max(minWalkInterval, idleFactor*time.Since(began)))
			}
		}
	}()
}

func (u *Use) tooLarge(size int64) error {
	if size == math.MaxInt64 {
		return fmt.Errorf("the draft %s cannot be held to limits.draft: %w", u.draft.Name, tree.ErrTooDeep)
	}
	return fmt.Errorf("the draft %s has grown to %s, and limits.draft is %s",
		u.draft.Name, textutil.Size(size), textutil.Size(u.limit))
}

// recordMeanwhile leaves any failure for the end of the run to meet again.
func (u *Use) recordMeanwhile() {
	if unlock, err := u.draft.lockWithFolder(shared); err == nil {
		defer unlock()
		_, _ = u.draft.record()
	}
}
