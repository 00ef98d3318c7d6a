package srt

import "github.com/carrel-sandbox/carrel/profiles"

// Update reads one line of --control-fd, and returns the network rules that are
// to follow those of the start. The proxies stay as they were.
func Update(start profiles.Network, line []byte, at profiles.Origin, notes *Notes) (profiles.Network, error) {
	root, err := parse(line, at)
	if err != nil {
		return start, err
	} else if !root.has("network") {
		return start, at.Errorf(`the line has no "network"; send the whole of the settings`)
	}
	t := newTranslation(&profiles.Profile{}, notes)
	if err := t.read(root); err != nil {
		return start, err
	}
	t.finishNetwork()
	t.finishRequests()
	// An emptied list opens nothing, unless it was the user's proxy that judged from the start.
	if len(start.Allow) == 1 && start.Allow[0].Origin == start.UpstreamProxy.Origin {
		t.leaveToProxy()
	}
	next, sent := start, t.profile.Network
	next.Allow, next.Deny, next.DenyReasons, next.DenyResolved = sent.Allow, sent.Deny, sent.DenyReasons, sent.DenyResolved
	next.Requests, next.DenyRequests = sent.Requests, sent.DenyRequests
	return next, nil
}
