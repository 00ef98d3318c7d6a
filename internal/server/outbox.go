package server

import (
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// outbox sends one sandbox's notifications. Those of its start are kept until it has an id.
type outbox struct {
	server *server

	mutex sync.Mutex
	id    string
	early []func(id string)
}

func (o *outbox) send(notify func(id string)) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.id == "" {
		o.early = append(o.early, notify)
		return
	}
	notify(o.id)
}

func (o *outbox) open(id string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.id = id
	for _, notify := range o.early {
		notify(id)
	}
	o.early = nil
}

// warn escapes the text, which can hold file names of the agent's choosing, since clients print it.
func (o *outbox) warn(text string) {
	text = textutil.Escape(text)
	o.send(func(id string) { o.server.notify("sandbox.warning", map[string]string{"sandbox": id, "text": text}) })
}

type eventParams struct {
	Sandbox string    `json:"sandbox"`
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Target  string    `json:"target"`
	Allowed bool      `json:"allowed"`
	Rule    string    `json:"rule"`
	Remedy  string    `json:"remedy"`
	Count   int       `json:"count"`
}

func (o *outbox) event(e sandbox.Event) {
	o.send(func(id string) {
		o.server.notify("sandbox.event", eventParams{id, e.Time.UTC(), e.Kind, e.Target, e.Allowed, e.Rule, e.Remedy, e.Count})
	})
}
