package srt

import (
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

// effect is what one of the lists of requests does.
type effect struct {
	methods string
	denies  bool
	// asks marks a denial that an answer may lift, if it is of a whole host.
	asks bool
}

var (
	allowReads = effect{methods: "READ"}
	allowAll   = effect{methods: "*"}
	denyWrites = effect{methods: "WRITE", denies: true}
	denyAll    = effect{methods: "*", denies: true}
	askAll     = effect{methods: "*", denies: true, asks: true}
)

// maxEntries bounds the lists whose entries are compared with one another.
const maxEntries = 1000

// inspection holds the keys about what is inside a connection.
type inspection struct {
	rules    []requestRule
	excluded []profiles.Text
	// size counts the rules, and the exceptions of each.
	size int
}

type requestRule struct {
	effect
	host, path string
	unless     []profiles.Text
	reason     string
	origin     profiles.Origin
}

func (r requestRule) isForWholeHost() bool {
	return r.methods == "*" && r.path == "" && len(r.unless) == 0
}

func (t *translation) terminationKeys() keys {
	const ownLimits = "the gateway has limits of its own"
	return keys{
		"excludeDomains": list(add(&t.inspection.excluded)),
		"extraCaCertPaths": list(text(func(file profiles.Text) error {
			certificates := rule(profiles.Path{}, withoutExpansion(file.Value), file.Origin)
			t.profile.Network.CA = append(t.profile.Network.CA, certificates)
			return nil
		})),
		"caCertPath":         t.ignored("each run has a root of its own"),
		"caKeyPath":          text(t.hide),
		"maxTunnels":         t.ignored(ownLimits),
		"handshakeTimeoutMs": t.ignored(ownLimits),
	}
}

func (t *translation) requestRules(of effect) decoder {
	return list(func(n node) error {
		var places, unless []profiles.Text
		var reason profiles.Text
		effect := of
		decode := add(&places)
		if n.isObject() {
			// Without a callback to evaluate a condition, srt refuses every request that the rule matches.
			deny := func(node) error {
				effect.denies = true
				return nil
			}
			known := keys{"path": oneOrList(decode), "when": deny}
			if of.denies {
				known["unless"] = list(exception(&unless))
				known["reason"] = set(&reason)
				known["yesLasts"] = t.ignored("an answer lasts for the run")
			}
			decode = strict(known)
		}
		if err := decode(n); err != nil {
			return err
		}
		if len(places) == 0 {
			return n.at.Errorf(`the rule names no place; write {"path": "HOST/PATH"}`)
		}
		for _, place := range places {
			host, path := splitPlace(place.Value)
			if effect.denies && denialGlobs(path) == nil {
				return place.Origin.Errorf("%s has more than %d wildcards; use fewer", place.Value, maxDoubleStars)
			}
			t.inspection.size += 1 + len(unless)
			if t.inspection.size > maxEntries {
				return place.Origin.Errorf("there are more than %d request rules and exceptions; use fewer, wider ones",
					maxEntries)
			}
			r := requestRule{effect, host, path, unless, reason.Value, place.Origin}
			t.inspection.rules = append(t.inspection.rules, r)
		}
		return nil
	})
}

func oneOrList(item decoder) decoder {
	return func(n node) error {
		if n.isList() {
			return list(item)(n)
		}
		return item(n)
	}
}

// exception leaves out one that has a condition, which nothing could meet.
func exception(into *[]profiles.Text) decoder {
	return func(n node) error {
		switch {
		case !n.isObject():
			return add(into)(n)
		case n.has("when"):
			return nil
		}
		return strict(keys{"path": oneOrList(add(into))})(n)
	}
}

func splitPlace(place string) (host, path string) {
	host, _, _ = strings.Cut(place, "/")
	return host, place[len(host):]
}

func (t *translation) finishRequests() {
	into := &t.profile.Network
	for _, r := range t.inspection.rules {
		if r.reason != "" && !r.isForWholeHost() {
			r.origin.Key += " (" + r.reason + ")" // a refusal names its rule
		}
		hosts := []profiles.Text{{Value: r.host, Origin: r.origin}}
		switch {
		case r.asks && r.isForWholeHost() && t.canAsk:
			t.network.asked = append(t.network.asked, hosts...)
		case r.denies && r.isForWholeHost():
			into.Deny = append(into.Deny, hosts...)
			if r.reason != "" {
				reason := profiles.Pair{Name: r.host, Value: r.reason, Origin: r.origin}
				into.DenyReasons = append(into.DenyReasons, reason)
			}
		case r.denies:
			into.DenyRequests = append(into.DenyRequests, r.listing(r.host, denialGlobs(r.path)))
		default:
			for _, host := range expandLocalhost(hosts[0]) {
				into.Allow = append(into.Allow, host)
				// A host that may be sent anything stays a tunnel, unless another rule might narrow it.
				if slices.ContainsFunc(t.inspection.rules, r.mayBeNarrowedBy) {
					into.Requests = append(into.Requests, r.listing(host.Value, []string{grantGlob(r.path)}))
				}
			}
		}
	}
}

func (r requestRule) mayBeNarrowedBy(other requestRule) bool {
	return !other.denies && !other.isForWholeHost() && (covers(r.host, other.host) || covers(other.host, r.host))
}

// covers reports whether one of srt's hosts, on any port, includes another.
func covers(wide, narrow string) bool {
	name := func(host string) string {
		if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
			host = host[:colon]
		}
		return strings.ToLower(host)
	}
	suffix, isWildcard := strings.CutPrefix(name(wide), "*")
	return name(wide) == name(narrow) || isWildcard && strings.HasSuffix(name(narrow), suffix)
}

func (r requestRule) listing(host string, globs []string) profiles.Listing {
	var unless string
	for i, place := range r.unless {
		if i == 0 {
			unless = " unless"
		}
		host, path := splitPlace(place.Value)
		unless += " " + host + grantGlob(path)
	}
	listing := profiles.Listing{Name: host, Origin: r.origin}
	for _, glob := range globs {
		line := r.methods + " " + glob + unless
		listing.Values = append(listing.Values, profiles.Text{Value: line, Origin: r.origin})
	}
	return listing
}

// requestGlob rewrites a path, less its final /**, as a profile's glob, and says whether it had one.
func requestGlob(path string) (glob string, beneath bool) {
	path, beneath = strings.CutSuffix(path, "/**")
	escapes := strings.NewReplacer("?", "[^/]", "{", "[{]", "}", "[}]", " ", "%20")
	return escapes.Replace(strings.TrimSuffix(path, "/")), beneath
}

// grantGlob covers what is beneath a path, but takes a glob exactly.
func grantGlob(path string) string {
	glob, beneath := requestGlob(path)
	if beneath || !strings.ContainsAny(path, "*?[") {
		return glob + "/**"
	}
	return glob
}

// denialGlobs cover what is beneath a path, and "/a.json" for "/a", as servers route
// those alike. A * crosses slashes. It returns nil if there are too many of those.
func denialGlobs(path string) []string {
	glob, _ := requestGlob(path)
	segments := strings.Split(strings.TrimRight(glob, "*"), "/")
	for i, segment := range segments {
		segments[i] = strings.ReplaceAll(strings.ReplaceAll(segment, "**", "*"), "*", "**")
		if segment == "*" {
			segments[i] = "*/**"
		}
	}
	globs := expandDoubleStars(strings.Join(segments, "/"))
	for i := range globs {
		switch {
		case strings.HasSuffix(glob, "*"):
			globs[i] += "*"
		case glob != "":
			globs[i] += "{,.*,;*}"
		}
		globs[i] += "/**"
	}
	return globs
}
