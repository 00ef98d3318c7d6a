package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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

// exception is a part of a denial that does not hold.
type exception struct {
	inspect.Pattern
	host rule
}

func (r *requestRule) String() string { return r.source.Origin.String() + ": " + r.source.Value }

func (r *Rules) addRequests(network profiles.Network) (err error) {
	if r.requests, err = parseAll(network.Requests, func(l profiles.Listing) (requestList, error) { return parseRequestList(l, false) }); err == nil {
		r.denyRequests, err = parseAll(network.DenyRequests, func(l profiles.Listing) (requestList, error) { return parseRequestList(l, true) })
	}
	return err
}

func parseRequestList(listing profiles.Listing, denies bool) (list requestList, err error) {
	parseHosts := parseAllow
	if denies {
		parseHosts = parseRule
	}
	if list.host, err = parseHosts(profiles.Text{Value: listing.Name, Origin: listing.Origin}); err != nil {
		return list, err
	}
	list.rules, err = parseAll(listing.Values, func(source profiles.Text) (requestRule, error) {
		parsed, err := parseRequestRule(source, list.host, denies)
		if err != nil {
			err = source.Origin.Errorf("%q is not a request rule: %w", source.Value, err)
		}
		return parsed, err
	})
	return list, err
}

// parseRequestRule reads "METHODS /PATH", after which a denial may have "unless [HOST]/PATH...".
func parseRequestRule(source profiles.Text, host rule, denies bool) (r requestRule, err error) {
	r.source = source
	words := strings.Fields(source.Value)
	if hasExceptions := denies && len(words) > 3 && words[2] == "unless"; len(words) != 2 && !hasExceptions {
		return r, errors.New(`write a method and a path, as in "GET /**"`)
	}
	if r.Pattern, err = inspect.ParsePattern(words[0], words[1]); err != nil {
		return r, err
	}
	for _, word := range words[min(3, len(words)):] {
		name, path, hasPath := strings.Cut(word, "/")
		e := exception{host: host}
		if !hasPath {
			return r, fmt.Errorf("%q has no path; write %s/**", word, word)
		} else if name != "" {
			if e.host, err = parseRule(profiles.Text{Value: name}); err != nil {
				return r, err
			}
		}
		if e.Pattern, err = inspect.ParsePattern("*", "/"+path); err != nil {
			return r, err
		}
		r.unless = append(r.unless, e)
	}
	return r, nil
}

// names reports whether a target is one of the rule's, by its own spelling.
func (r *rule) names(t target) bool {
	return r.matchesPort(t.port) && (r.matchesName(t.host.String()) || r.holdsAddress(t.addr) ||
		t.name == localhost && (r.holdsAddress(loopback4) || r.holdsAddress(loopback6)))
}

// ruledHosts returns the hosts of all request rules.
func (r *Rules) ruledHosts() (hosts []rule) {
	for _, list := range slices.Concat(r.requests, r.denyRequests) {
		hosts = append(hosts, list.host)
	}
	return hosts
}

// decide is the one decision on a request to an allowed host.
func (in *Inspection) decide(rules *Rules, t target, secure bool, request inspect.Request, invalid error) Decision {
	d := Decision{Kind: Request, Target: clip(request.Method + " " + origin(t, secure) + request.Path)}
	allowedBy, err := rules.admit(t)
	switch refused, isRefusal := errors.AsType[refusal](err); {
	case isRefusal:
		d.Rule, d.Mend = refused.Rule, refused.Mend
		return d
	case invalid != nil:
		d.Rule = invalid.Error()
		return d
	case request.Host != "" && !t.isCalled(request.Host):
		d.Rule = fmt.Sprintf("it names the host %q, on a connection to %s", clip(request.Host), t)
		return d
	}
	if in != nil {
		if secrets, exclusive := in.secretsFor(t); exclusive != nil {
			if place := request.ForeignCredential(secrets); place != "" {
				d.Rule = fmt.Sprintf("%s: %s holds another credential", exclusive.Origin, clip(place))
				return d
			}
		}
	}
	if d.Allowed, d.Rule, d.Mend = rules.judgeRequest(t, request); d.Rule == "" {
		d.Rule = allowedBy.String()
	}
	return d
}

// isCalled reports whether HOST[:PORT] is a spelling of t.
func (t target) isCalled(claim string) bool {
	claimed, err := parseTarget(claim, t.port)
	isLocal := func(h host) bool { return h.name == localhost || h.addr == loopback4 || h.addr == loopback6 }
	return err == nil && claimed.port == t.port && (claimed.host == t.host || isLocal(claimed.host) && isLocal(t.host))
}

func origin(t target, secure bool) string {
	if secure {
		return "https://" + strings.TrimSuffix(t.String(), ":443")
	}
	return "http://" + strings.TrimSuffix(t.String(), ":80")
}

// judgeRequest applies the request rules. The rule is "" if the host needs none to allow it.
func (r *Rules) judgeRequest(t target, request inspect.Request) (allowed bool, rule, mend string) {
	for _, list := range r.denyRequests {
		for _, denial := range list.rules {
			excepted := func(e exception) bool { return e.host.names(t) && e.Covers(request) }
			if list.host.names(t) && denial.Touches(request) && !slices.ContainsFunc(denial.unless, excepted) {
				return false, denial.String(), fmt.Sprintf("remove %q from network.deny_requests", denial.source.Value)
			}
		}
	}
	for _, list := range r.requests {
		if !list.host.names(t) {
			continue
		}
		for _, listed := range list.rules {
			if listed.Covers(request) {
				return true, listed.String(), ""
			}
		}
		rule = list.host.source.Origin.String() + ": no listed request matches"
		mend = fmt.Sprintf("add %q for %s under network.requests", request.Method+" "+clip(request.Path), list.host.source.Value)
		if request.IsAmbiguous() {
			rule, mend = rule+" every way in which a server might read it", ""
		}
	}
	return rule == "", rule, mend
}

// clip bounds text of the sandbox's that goes in a record.
func clip(text string) string {
	const longest = 512
	return text[:min(len(text), longest)]
}

func (r *Rules) requestLines() (lines []string) {
	describe := func(key string, lists []requestList) {
		for _, list := range lists {
			var written []string
			for _, each := range list.rules {
				written = append(written, each.source.Value)
			}
			lines = append(lines, fmt.Sprintf("%s %s %q", key, list.host.source.Value, written))
		}
	}
	describe("requests", r.requests)
	describe("deny_requests", r.denyRequests)
	return lines
}
