package protected

import "time"

// Activity returns a channel that is closed once something may be running in the sandbox.
// If something is, it is closed already.
type Activity func() <-chan struct{}

// poller calls a function about once a second. It waits longer after a slow call, so that it takes no more than a
// hundredth of a processor, and sleeps while the sandbox is idle.
type poller struct{ stopping, stopped chan struct{} }

// startPoller calls first once, and then look repeatedly, on a goroutine of its own.
func startPoller(activity Activity, first, look func()) *poller {
	p := &poller{stopping: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(p.stopped)
		first()
		pause := time.Second
		for p.sleep(pause) {
			// Asked before the look, so that the look sees all that the last process did.
			active := activity()
			began := time.Now()
			look()
			pause = max(time.Second, 100*time.Since(began))
			select {
			case <-p.stopping:
				return
			case <-active:
			}
		}
	}()
	return p
}

// sleep returns false if the poller is stopped meanwhile.
func (p *poller) sleep(length time.Duration) bool {
	select {
	case <-p.stopping:
		return false
	case <-time.After(length):
		return true
	}
}

// stop returns once no call is under way.
func (p *poller) stop() {
	close(p.stopping)
	<-p.stopped
}
