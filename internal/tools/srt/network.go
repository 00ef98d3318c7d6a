package srt

import (
	"cmp"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
	"github.com/carrel-sandbox/carrel/profiles"
)

// network holds the keys about hosts and proxies.
type network struct {
	allowed, denied     []profiles.Text
	asked               []profiles.Text
	reasons             []profiles.Pair
	sockets             []profiles.Path
	allSockets          profiles.Switch
	httpPort, socksPort profiles.Text
	parent              profiles.Upstream
}

func (n *network) readReasons(reasons node) error {
	return reasons.members(func(entry string, value node) error {
		return text(func(reason profiles.Text) error {
			n.reasons = append(n.reasons, profiles.Pair{Name: entry, Value: reason.Value, Origin: reason.Origin})
			return nil
		})(value)
	})
}

func (t *translation) addSocket(written profiles.Text) error {
	if path, err := written.Expand(t.caller.Getenv); err == nil {
		if info, err := os.Stat(t.absolute(path)); err == nil && info.Mode()&os.ModeSocket == 0 {
			t.warn(written.Origin, "%s is not a socket, so it opens nothing; name the socket itself", written.Value)
			return nil
		}
	}
	return t.addPath(&t.network.sockets, profiles.Path{}, written)
}

// dropUnenforceableSockets keeps all sockets closed, as srt does, where the kernel cannot tell them apart.
func (t *translation) dropUnenforceableSockets() {
	n := &t.network
	if len(n.sockets) == 0 || n.allSockets.On || runtime.GOOS != "linux" {
		return
	}
	if !t.profile.Nested.On && landlock.Version() >= landlock.Sockets {
		return
	}
	t.warn(n.sockets[0].Origin,
		"opening single sockets takes Landlock ABI %d and no nested namespaces, so these stay closed", landlock.Sockets)
	n.sockets = nil
}

func (t *translation) localPorts(ports node) error {
	if runtime.GOOS != "darwin" {
		return t.forMacOS(ports)
	}
	return list(func(n node) error {
		var port profiles.Text
		err := number(&port, math.MaxUint16)(n)
		t.network.allowed = append(t.network.allowed, profiles.Text{Value: "localhost:" + port.Value, Origin: n.at})
		return err
	})(ports)
}

func (t *translation) finishNetwork() {
	n := t.network
	into := &t.profile.Network
	for _, host := range n.allowed {
		into.Allow = append(into.Allow, expandLocalhost(host)...)
	}
	into.Deny = append(into.Deny, n.denied...)
	entries := map[string]bool{}
	for _, denied := range n.denied {
		entries[strings.ToLower(denied.Value)] = true
	}
	for _, reason := range n.reasons {
		if entries[strings.ToLower(reason.Name)] {
			into.DenyReasons = append(into.DenyReasons, reason)
		} else {
			t.warn(reason.Origin, "deniedDomains has no such entry, so nothing is denied for this reason")
		}
	}
	into.UnixSockets = append(into.UnixSockets, n.sockets...)
	if n.allSockets.On {
		into.OtherSockets = profiles.Text{Value: "open", Origin: n.allSockets.Origin}
	} else if n.allSockets.Set || !strings.HasSuffix(into.OtherSockets.Origin.Key, "allowAllUnixSockets") {
		into.OtherSockets = profiles.Text{Value: "closed", Origin: cmp.Or(n.allSockets.Origin, asInSrt)}
	}
	t.finishProxies()
}

// expandLocalhost writes out localhost without a port, which a profile takes only as addresses.
func expandLocalhost(host profiles.Text) []profiles.Text {
	if !strings.EqualFold(strings.TrimSuffix(host.Value, "."), "localhost") {
		return []profiles.Text{host}
	}
	return []profiles.Text{{Value: "127.0.0.1", Origin: host.Origin}, {Value: "::1", Origin: host.Origin}}
}

func (t *translation) finishProxies() {
	n := t.network
	into := &t.profile.Network
	if port := n.socksPort; port.Value != "" {
		into.Upstream.SOCKS = profiles.Text{Value: "127.0.0.1:" + port.Value, Origin: port.Origin}
	}
	if port := n.httpPort; port.Value != "" {
		into.UpstreamProxy = profiles.Text{Value: "http://127.0.0.1:" + port.Value, Origin: port.Origin}
		if parent := cmp.Or(n.parent.HTTP, n.parent.HTTPS); parent.Value != "" {
			t.warn(parent.Origin, "all traffic goes to httpProxyPort, so this has no effect; set it in that proxy")
		}
		return
	}
	into.Upstream.HTTP = cmp.Or(n.parent.HTTP, into.Upstream.HTTP)
	into.Upstream.HTTPS = cmp.Or(n.parent.HTTPS, n.parent.HTTP, into.Upstream.HTTPS)
	into.Upstream.NoProxy = cmp.Or(n.parent.NoProxy, into.Upstream.NoProxy)
}

// leaveToProxy lets the user's own proxy decide on every host, if the settings name none.
// Under srt it always does.
func (t *translation) leaveToProxy() {
	port := t.network.httpPort
	if port.Value != "" && len(t.profile.Network.Allow) == 0 && !t.managed.locks(lockOfDomains) {
		t.profile.Network.Allow = []profiles.Text{{Value: "*", Origin: port.Origin}}
	}
}

// warnOfLoopback warns of a rule that would let agents reach each other's servers.
func (t *translation) warnOfLoopback() {
	for _, host := range t.network.allowed {
		if slices.Contains([]string{"localhost", "127.0.0.1", "[::1]", "::1"}, strings.ToLower(host.Value)) {
			t.warn(host.Origin, "%s without a port opens every service on this machine; "+
				"write localhost:PORT, or nothing for the sandbox's own servers", host.Value)
		}
	}
}

// inheritProxies takes from the environment what srt does and a profile does not:
// HTTP_PROXY where HTTPS_PROXY is unset, and NO_PROXY for a proxy of the settings'.
func (t *translation) inheritProxies() {
	into := &t.profile.Network
	if into.UpstreamProxy.Value != "" {
		return
	}
	callers := func(name string) profiles.Text {
		for _, name := range []string{name, strings.ToLower(name)} {
			if value := t.caller.Getenv(name); value != "" {
				return profiles.Text{Value: value, Origin: profiles.Origin{Key: name}}
			}
		}
		return profiles.Text{}
	}
	if callers("HTTPS_PROXY").Value == "" && len(into.Allow) > 0 {
		into.Upstream.HTTPS = cmp.Or(into.Upstream.HTTPS, callers("HTTP_PROXY"))
	}
	if into.Upstream.HTTPS.Value != "" {
		into.Upstream.NoProxy = cmp.Or(into.Upstream.NoProxy, callers("NO_PROXY"))
	}
}
