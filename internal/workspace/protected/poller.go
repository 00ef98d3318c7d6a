package protected

import "time"

// poller calls a function about once a second. It waits longer after a slow call, so that it takes no more than a
// hundredth of a processor.
type poller struct{ stopping, stopped chan struct{} }

// startPoller calls first once, and then look repeatedly, on a goroutine of its own.
func startPoller(first, look func()) *poller {
	p := &poller{stopping: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(p.stopped)
		first()
		pause := time.Second
		for {
			select {
			case <-p.stopping:
				return
			case <-time.After(pause):
			}
			began := time.Now()
			look()
			pause = max(time.Second, 100*time.Since(began))
		}
	}()
	return p
}

// stop returns once no call is under way.
func (p *poller) stop() {
	close(p.stopping)
	<-p.stopped
}
