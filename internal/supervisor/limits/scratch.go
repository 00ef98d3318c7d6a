package limits

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

const (
	scratchPause = 100 * time.Millisecond
	// maxHidden lets a test suite close a folder for a while, but not a command hide files in one.
	maxHidden = 10 * time.Second
	// minFileCost bounds the number of files, and so the time that a walk takes.
	minFileCost = 4096
)

// inode tells files apart, so that each is counted once.
type inode struct{ device, number uint64 }

// files holds the bytes that each file takes.
type files struct {
	seen  map[inode]bool
	bytes int64
}

func (f *files) add(info fs.FileInfo) {
	stat, _ := info.Sys().(*syscall.Stat_t)
	if id := (inode{uint64(stat.Dev), stat.Ino}); !f.seen[id] { //nolint:unconvert,nolintlint // macOS has a narrower type
		if f.seen == nil {
			f.seen = map[inode]bool{}
		}
		f.seen[id] = true
		f.bytes += max(512*stat.Blocks, minFileCost)
	}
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
			if f.add(entry); entry.IsDir() {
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

// scratchPoller stands in for the size of a tmpfs.
func (l *Limiter) scratchPoller(limit Limit) poller {
	lastWhole := time.Now()
	return func() (*Violation, time.Duration) {
		whole := true
		for _, folder := range []string{l.target.Scratch.Temporary(), l.target.Scratch.Home()} {
			var used files
			l.addDeleted(&used, folder)
			if whole = used.walk(folder, limit.Amount) && whole; used.bytes > limit.Amount {
				return &Violation{limit, "it kept more than " + limit.Setting.Value + " in a private folder"}, 0
			}
		}
		if whole {
			lastWhole = time.Now()
		} else if time.Since(lastWhole) > maxHidden {
			return &Violation{limit, "it kept a private folder closed or too deep to measure"}, 0
		}
		return nil, scratchPause
	}
}
