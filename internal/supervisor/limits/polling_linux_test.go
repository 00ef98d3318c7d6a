package limits

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnIdleSandboxIsNotPolled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := Apply(nil, Target{Commands: &killList{}})
		if err != nil {
			t.Fatal(err)
		}
		var polls atomic.Int64
		l.addPoller(func(uint64) (*Violation, time.Duration) {
			polls.Add(1)
			return nil, time.Second
		})
		pollsInAMinute := func() int64 {
			time.Sleep(2 * time.Second) // the clock is the test's own
			before := polls.Load()
			time.Sleep(time.Minute)
			return polls.Load() - before
		}
		l.Start()
		defer l.Stop()
		for command := uint64(1); command <= 2; command++ {
			if got := pollsInAMinute(); got != 0 {
				t.Errorf("%d polls while idle", got)
			}
			if err := l.Admit(command, 0); err != nil {
				t.Fatal(err)
			}
			if got := pollsInAMinute(); got != 60 {
				t.Errorf("%d polls while a command runs", got)
			}
			l.Ended(command)
		}
	})
}
