package cli

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// warningsFile keeps the warnings of a started sandbox, which has no stderr. The file is made for the first.
type warningsFile struct {
	mutex sync.Mutex
	// early, if set, gets the warnings while the launcher still waits.
	early func(string)
	path  string
}

// warningsPath may be within a sandbox's reach, by a grant of its folder or under landlock. So the file is opened
// without following links, and its text is escaped when it is shown.
func warningsPath(agent, run string) string {
	folder := policy.WarningsFolder(caller.Self())
	// Links are followed only down to XDG_STATE_HOME, which is the user's to place.
	state := filepath.Dir(filepath.Dir(folder))
	return filepath.Join(canonicalSoFar(state), strings.TrimPrefix(folder, state), agent+"-"+run+".txt")
}

// canonicalSoFar resolves the part of a path that exists.
func canonicalSoFar(path string) string {
	if canonical, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return cmp.Or(canonical, path)
	}
	return filepath.Join(canonicalSoFar(filepath.Dir(path)), filepath.Base(path))
}

func (w *warningsFile) start(agent, run string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.path = warningsPath(agent, run)
}

func (w *warningsFile) add(text string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.path == "" {
		if w.early != nil {
			w.early(text)
		}
		return
	}
	file, err := event.Open(w.path)
	if err != nil {
		return // there is nowhere else to say so
	}
	defer file.Close()
	fmt.Fprintln(file, time.Now().Format(time.DateTime), textutil.Escape(text))
}

// addIfLoss keeps what `carrel run` would say at the end: which files were lost, and why carrel ended the sandbox.
func (w *warningsFile) addIfLoss(e sandbox.Event) {
	switch {
	case e.Kind == string(event.Discard):
		w.add(lostWithHome(e.Target))
	case e.Kind == string(event.Exit) && !e.Allowed && w.hasStarted():
		w.add(e.Rule)
	}
}

func (w *warningsFile) hasStarted() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.path != ""
}

// sayKeptWarnings repeats the warnings of a started sandbox that has been stopped.
func sayKeptWarnings(agent, run string) {
	const maxSize = 1 << 20
	file, err := fsutil.OpenNoFollow(warningsPath(agent, run))
	if err != nil {
		return // it had none
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxSize))
	for line := range strings.Lines(string(text)) {
		say(agent + ": " + strings.TrimSuffix(line, "\n"))
	}
}
