package limits

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"syscall"
	"time"
)

const (
	scratchPause = 100 * time.Millisecond
	// maxHidden lets a test suite make a folder unreadable for a while, but not a command hide files in one.
	maxHidden = 10 * time.Second
	// minFileCost bounds the number of files, and so the time that a walk takes.
	minFileCost = 4096
)

// inode tells files apart, so that each is counted once.
type inode struct{ device, number uint64 }

// files adds up the space that some files take.
type files struct {
	seen  map[inode]bool
	bytes int64
}

func (f *files) add(info fs.FileInfo) {
	stat, _ := info.Sys().(*syscall.Stat_t)
	id := inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert,nolintlint // macOS has a narrower type
	if f.seen[id] {
		return
	}
	if f.seen == nil {
		f.seen = map[inode]bool{}
	}
	f.seen[id] = true
	f.bytes += max(512*stat.Blocks, minFileCost)
}

// walk adds a folder's files, until they take more than enough. It reports whether it could see them all.
func (f *files) walk(path string, enough int64) (whole bool) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	var below []string
	for err == nil && f.bytes <= enough {
		var entries []fs.FileInfo
		entries, err = folder.Readdir(256)
		for _, entry := range entries {
			f.add(entry)
			if entry.IsDir() {
				below = append(below, path+"/"+entry.Name())
			}
		}
	}
	folder.Close()
	whole = err == nil || errors.Is(err, io.EOF)
	for i := 0; i < len(below) && f.bytes <= enough; i++ {
		whole = f.walk(below[i], enough) && whole
	}
	return whole
}

// scratchPoller enforces the limit on private folders for a backend that cannot mount a tmpfs.
type scratchPoller struct {
	*Limiter
	limit Limit
	// sizes has each folder's size at the last poll. Files outlive their writer, so in a sandbox that
	// stays a folder can remain over the limit. Then only further growth is a violation.
	sizes map[string]int64
	// lastWhole is when all files could last be seen.
	lastWhole time.Time
}

func (l *Limiter) pollScratch(limit Limit) {
	s := &scratchPoller{Limiter: l, limit: limit, sizes: map[string]int64{}, lastWhole: time.Now()}
	p := l.addPoller(s.measure)
	p.afterEachCommand = l.stays()
}

func (s *scratchPoller) measure(ending uint64) (*Violation, time.Duration) {
	hiding := ""
	scratch := s.target.Scratch
	for _, folder := range []string{scratch.Temporary(), scratch.Home(), scratch.SharedMemory()} {
		allowed := max(s.limit.Amount, s.sizes[folder])
		size, whole := s.sizeOf(folder, allowed)
		if size > allowed {
			if s.stays() {
				// The folder grows until the writer is dead, so the next poll accepts any size.
				s.sizes[folder] = math.MaxInt64
			}
			return s.blameWriter(folder, ending, "it kept more than "+s.limit.Setting.Value+" in a private folder"), 0
		}
		s.sizes[folder] = size
		if !whole {
			hiding = folder
		}
	}
	if hiding == "" {
		s.lastWhole = time.Now()
	} else if time.Since(s.lastWhole) > maxHidden {
		s.lastWhole = time.Now()
		return s.blameWriter(hiding, ending, "it kept a private folder unreadable or too deep to measure"), 0
	}
	return nil, scratchPause
}

func (s *scratchPoller) sizeOf(folder string, enough int64) (size int64, whole bool) {
	var used files
	s.addDeleted(&used, folder)
	whole = used.walk(folder, enough)
	return used.bytes, whole
}

// blameWriter can only guess, since a file does not say who wrote it. It takes the command that has
// most open for writing in the folder, or else the one that has just exited, or else the newest that runs.
func (s *scratchPoller) blameWriter(folder string, ending uint64, cause string) *Violation {
	return s.blame(s.limit, cause, func() shares {
		use := s.writtenByCommand(folder)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		for command := range s.running {
			use[command]++
		}
		if ending != 0 {
			use[ending]++
		}
		return use
	})
}
