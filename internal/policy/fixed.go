package policy

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/carrel-sandbox/carrel/profiles"
)

// CheckFixedKeys fails if network sets a key that WithHosts does not replace, to another value than is in force.
func (p *Policy) CheckFixedKeys(network profiles.Network) error {
	given, running := withoutOrigins(network), withoutOrigins(p.network)
	// A profile does not know of the ports that were published since the start.
	if len(given.Publish) >= len(running.Publish)-p.publishedLater && len(given.Publish) < len(running.Publish) {
		running.Publish = running.Publish[:len(given.Publish)]
	}
	for _, key := range []struct {
		name    string
		changes bool
	}{
		{"network.ask", changesList(given.Ask, running.Ask)},
		{"network.ask_timeout", changesText(given.AskTimeout, running.AskTimeout)},
		{"network.upstream.http", changesText(given.Upstream.HTTP, running.Upstream.HTTP)},
		{"network.upstream.https", changesText(given.Upstream.HTTPS, running.Upstream.HTTPS)},
		{"network.upstream.socks", changesText(given.Upstream.SOCKS, running.Upstream.SOCKS)},
		{"network.upstream.no_proxy", changesText(given.Upstream.NoProxy, running.Upstream.NoProxy)},
		{"network.publish", changesList(given.Publish, running.Publish)},
		{"network.accept", changesList(given.Accept, running.Accept)},
		{"network.unix_sockets", changesList(given.UnixSockets, running.UnixSockets)},
		{"network.other_sockets", changesText(given.OtherSockets, running.OtherSockets)},
		{"network.ca", changesList(given.CA, running.CA)},
		{"git.push", changesList(given.Push, running.Push)},
	} {
		if key.changes {
			return fmt.Errorf("%s cannot be replaced while the sandbox runs; leave it out, or start another", key.name)
		}
	}
	return nil
}

func changesText(given, running profiles.Text) bool { return given.Value != "" && given != running }

func changesList[T any](given, running []T) bool {
	return len(given) > 0 && !slices.EqualFunc(given, running, func(a, b T) bool { return reflect.DeepEqual(a, b) })
}

// withoutOrigins returns a copy that compares equal to the same settings written elsewhere.
func withoutOrigins(network profiles.Network) *profiles.Network {
	copied := deepCopy(&network)
	clearOrigins(reflect.ValueOf(copied).Elem())
	return copied
}

func clearOrigins(value reflect.Value) {
	switch {
	case value.Type() == reflect.TypeFor[profiles.Origin]():
		value.SetZero()
	case value.Kind() == reflect.Struct:
		for i := range value.NumField() {
			clearOrigins(value.Field(i))
		}
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			clearOrigins(value.Index(i))
		}
	}
}
