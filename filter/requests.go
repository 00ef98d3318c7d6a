package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/inspect"
	"github.com/carrel-sandbox/carrel/profiles"
)

// requestList is one host's entry in network.requests or network.deny_requests.
type requestList struct {
	host  rule
	rules []requestRule
}

type requestRule struct {
	inspect.Pattern
	unless []exception
	source profiles.Text
}

// exception is a set of requests that a denial does not apply to.
type exception struct {
	inspect.Pattern
	host rule
}

// decideRequest is the decision on one request to an inspected host. invalid says why the request is malformed.
func (in *Inspection) decideRequest(
	rules *Rules, t endpoint.Target, secure bool, request inspect.Request, invalid error,
) Decision {
	d := Decision{Kind: Request, Target: clip(request.Method + " " + origin(t, secure) + request.Path)}

	// 1. The host must still be allowed.
	connection := rules.decideByName(Connect, t)
	if !connection.Allowed {
		return d.deny(connection.Rule, connection.Mend)
	}

	// 2. The request must be for a path on that host.
	if invalid != nil {
		return d.deny(invalid.Error(), "")
	}
	if request.Host != "" && !t.IsSpelled(request.Host) {
		named := clip(withoutPassword(request.Host))
		return d.deny(fmt.Sprintf("it names the host %q, on a connection to %s", named, t), "")
	}

	// 3. A placeholder must be one that can be replaced. Beside an exclusive one, there may be no other credential.
	secrets, exclusive := in.secretsFor(t)
	if kind := request.Unsignable(secrets); kind != "" {
		return d.deny(kind+" cannot be signed again with the secret", "have the client sign in the header, by SigV4")
	}
	if exclusive != nil {
		if place := request.ForeignCredential(secrets); place != "" {
			return d.deny(fmt.Sprintf("%s: %s holds another credential", exclusive.Origin, clip(place)), "")
		}
	}

	// 4. No entry of deny_requests may match.
	if denial := rules.requestDenial(t, request); denial != nil {
		return d.deny(cite(denial.source), fmt.Sprintf("remove %q from network.deny_requests", denial.source.Value))
	}

	// 5. If the host has a list of requests, one of them must match.
	d = d.allow(connection.Rule)
	for _, list := range rules.requests {
		if !list.host.matches(t) {
			continue
		}
		for _, listed := range list.rules {
			if listed.Covers(request) {
				return d.allow(cite(listed.source))
			}
		}
		d = d.deny(list.whyNot(request))
	}
	return d
}

func (r *Rules) requestDenial(t endpoint.Target, request inspect.Request) *requestRule {
	applies := func(e exception) bool { return e.host.matches(t) && e.Covers(request) }
	for _, list := range r.denyRequests {
		for _, denial := range list.rules {
			if list.host.matches(t) && denial.Touches(request) && !slices.ContainsFunc(denial.unless, applies) {
				return &denial
			}
		}
	}
	return nil
}

// whyNot explains the refusal of a request that the list lacks.
func (l requestList) whyNot(request inspect.Request) (rule, remedy string) {
	rule = l.host.source.Origin.String() + ": no listed request matches"
	if request.IsAmbiguous() {
		return rule + " every way in which a server might read it", ""
	}
	entry := request.Method + " " + clip(request.Path)
	return rule, fmt.Sprintf("add %q for %s under network.requests", entry, l.host.source.Value)
}

func origin(t endpoint.Target, secure bool) string {
	if secure {
		return "https://" + strings.TrimSuffix(t.String(), ":443")
	}
	return "http://" + strings.TrimSuffix(t.String(), ":80")
}

// hostsWithRules returns the hosts of all request rules, and those of git.push.
func (r *Rules) hostsWithRules() (hosts []rule) {
	for _, list := range slices.Concat(r.requests, r.denyRequests) {
		hosts = append(hosts, list.host)
	}
	for _, entry := range r.pushes {
		hosts = append(hosts, entry.everyPort())
	}
	return hosts
}

func (r *Rules) addRequests(network profiles.Network) (err error) {
	r.requests, err = parseAll(network.Requests, func(listing profiles.Listing) (requestList, error) {
		return parseRequestList(listing, false)
	})
	if err != nil {
		return err
	}
	r.denyRequests, err = parseAll(network.DenyRequests, func(listing profiles.Listing) (requestList, error) {
		return parseRequestList(listing, true)
	})
	return err
}

func parseRequestList(listing profiles.Listing, denies bool) (requestList, error) {
	parseHost := parseAllow
	if denies {
		parseHost = parseRule
	}
	host, err := parseHost(profiles.Text{Value: listing.Name, Origin: listing.Origin})
	if err != nil {
		return requestList{}, err
	}
	list := requestList{host: host}
	for _, source := range listing.Values {
		parsed, err := parseRequestRule(source, host, denies)
		if err != nil {
			return list, source.Origin.Errorf("%q is not a request rule: %w", source.Value, err)
		}
		list.rules = append(list.rules, parsed)
	}
	return list, nil
}

// parseRequestRule reads "METHODS /PATH", after which a denial may have "unless [HOST]/PATH...".
func parseRequestRule(source profiles.Text, host rule, denies bool) (requestRule, error) {
	words := strings.Fields(source.Value)
	hasExceptions := denies && len(words) > 3 && words[2] == "unless"
	if len(words) != 2 && !hasExceptions {
		return requestRule{}, errors.New(`write a method and a path, as in "GET /**"`)
	}
	pattern, err := inspect.ParsePattern(words[0], words[1])
	r := requestRule{Pattern: pattern, source: source}
	if err == nil && hasExceptions {
		r.unless, err = parseAll(words[3:], func(word string) (exception, error) { return parseException(word, host) })
	}
	return r, err
}

// parseException reads [HOST]/PATH. Without a host it is for the denial's own.
func parseException(word string, host rule) (e exception, err error) {
	name, path, hasPath := strings.Cut(word, "/")
	if !hasPath {
		return e, fmt.Errorf("%q has no path; write %s/**", word, word)
	}
	e.host = host
	if name != "" {
		e.host, err = parseRule(profiles.Text{Value: name})
		if err != nil {
			return e, err
		}
	}
	e.Pattern, err = inspect.ParsePattern("*", "/"+path)
	return e, err
}

func describeRequests(key string, lists []requestList) (lines []string) {
	for _, list := range lists {
		var written []string
		for _, each := range list.rules {
			written = append(written, each.source.Value)
		}
		lines = append(lines, fmt.Sprintf("%s %s %q", key, list.host.source.Value, written))
	}
	return lines
}
