package srt

import (
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Update reads one line of --control-fd, and returns the network rules that are
// to follow those of the start. The proxies stay as they were.
func Update(start profiles.Network, line []byte, at profiles.Origin, notes *Notes) (profiles.Network, error) {
	root, err := parse(line, at)
	if err != nil {
		return start, err
	}
	if !root.has("network") {
		return start, at.Errorf(`the line has no "network"; send the whole of the settings`)
	}
	t := newTranslation(&profiles.Profile{}, caller.Self(), notes)
	if err := t.read(root); err != nil {
		return start, err
	}
	t.finishNetwork()
	t.finishRequests()
	// An emptied list allows nothing, unless the user's proxy has decided on every host from the start.
	if len(start.Allow) == 1 && start.Allow[0].Origin == start.UpstreamProxy.Origin {
		t.leaveToProxy()
	}
	sent := t.profile.Network
	next := start
	next.Allow = sent.Allow
	next.Deny = sent.Deny
	next.DenyReasons = sent.DenyReasons
	next.DenyResolved = sent.DenyResolved
	next.Requests = sent.Requests
	next.DenyRequests = sent.DenyRequests
	return next, nil
}
