package control

import (
	"encoding/json"
	"io"
	"net"
	"reflect"
	"sync"
	"time"
)

// This file is the supervisor's side of watching.

const (
	// updateInterval is the least time between two updates, however fast an agent is refused things.
	updateInterval = 100 * time.Millisecond
	// refreshInterval is how often a watched run looks for changes that it is not told of, such as its traffic.
	refreshInterval = time.Second
	// lastUpdateTimeout is how long a run that ends waits for a caller that has stopped reading.
	lastUpdateTimeout = 2 * time.Second
)

// Watcher gives one caller's updates.
type Watcher struct {
	// Next returns the state, with the denials since it was last called.
	Next func() Update
	// Changed gets a value when there is a new denial or question, or one has been answered.
	Changed <-chan struct{}
	Close   func()
}

// watchers lets a run that ends send its last denials first.
type watchers struct {
	mutex   sync.Mutex
	ending  chan struct{}
	ended   bool
	running sync.WaitGroup
}

func (w *watchers) add() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.ended {
		w.running.Add(1)
	}
	return !w.ended
}

// finish returns once every watcher has had its last update, or has failed to take it in time.
func (w *watchers) finish() {
	w.mutex.Lock()
	if !w.ended {
		w.ended = true
		close(w.ending)
	}
	w.mutex.Unlock()
	w.running.Wait()
}

// serve sends updates until the caller hangs up or the run ends.
func (w *watchers) serve(conn *net.UnixConn, open func() Watcher) {
	if !w.add() {
		return
	}
	defer w.running.Done()
	watcher := open()
	defer watcher.Close()
	_ = conn.SetDeadline(time.Time{})
	hungUp := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(hungUp)
	}()
	go func() {
		select {
		case <-w.ending: // a caller that has stopped reading must not keep the run from ending
			_ = conn.SetWriteDeadline(time.Now().Add(lastUpdateTimeout))
		case <-hungUp:
		}
	}()
	var sent *Update
	for isLast := false; ; {
		update := watcher.Next()
		if !reflect.DeepEqual(&update, sent) {
			if err := json.NewEncoder(conn).Encode(reply{Update: &update}); err != nil {
				return
			}
			update.Denials = nil
			sent = &update
		}
		if isLast {
			return
		}
		isLast = !w.awaitChange(watcher.Changed, hungUp)
	}
}

// awaitChange returns false if the run is ending, or the caller is gone.
func (w *watchers) awaitChange(changed, hungUp <-chan struct{}) bool {
	select {
	case <-w.ending:
		return false
	case <-time.After(updateInterval):
	}
	select {
	case <-w.ending:
		return false
	case <-hungUp:
		return false
	case <-changed:
	case <-time.After(refreshInterval):
	}
	return true
}
