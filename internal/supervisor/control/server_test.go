package control

import (
	"crypto/rand"
	"testing"
	"time"
)

// A grant can answer the last question of a command, which then ends, and its supervisor with it.
func TestARunDoesNotEndBeforeItHasRepliedToAGrant(t *testing.T) {
	at := Address{Name: "granted", Run: rand.Text()[:12]}
	server, err := Listen(at)
	if err != nil {
		t.Fatal(err)
	}
	closed := make(chan struct{})
	go server.Serve(Supervisor{Grant: func(Grant) error {
		go func() {
			server.Close()
			close(closed)
		}()
		select {
		case <-closed:
			t.Error("Close returned before the reply")
		case <-time.After(100 * time.Millisecond):
		}
		return nil
	}})
	if err := at.Grant(t.Context(), Grant{}); err != nil {
		t.Error(err)
	}
	<-closed
}
