package srt

import (
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Notes say what a translation did not carry over.
type Notes struct {
	// Warnings are about settings that do not do what their author meant.
	Warnings []string
	// Ignored are about settings that need no counterpart in carrel.
	Ignored []string
}

// translation merges files of settings into one profile. Lists add up and scalars override.
// A key whose meaning depends on other keys is kept in a field until all are read.
type translation struct {
	// canAsk is false for `carrel srt`, which refuses at once, as srt's own command line does.
	canAsk  bool
	profile *profiles.Profile
	// caller is whose variables and files the settings mean.
	caller  caller.Caller
	managed managed
	*Notes

	gitConfig, unenforced profiles.Switch
	unlistedWrites        profiles.Text
	safeDirectories       []profiles.Text
	network               network
	inspection            inspection
	credentials           []credential
	awsKeys               []profiles.Text
}

func (t *translation) warn(at profiles.Origin, format string, args ...any) {
	t.Warnings = append(t.Warnings, at.Errorf(format, args...).Error())
}

func (t *translation) note(at profiles.Origin, why string) {
	t.Ignored = append(t.Ignored, at.String()+": "+why)
}

// read takes the settings of srt or of Claude Code.
func (t *translation) read(root node) error {
	if len(t.managed) > 0 && !isManaged(t.absolute(root.at.File)) {
		t.overrule(root)
	}
	if isClaudeCode(root) {
		return t.readClaudeCode(root)
	}
	return t.object(t.topKeys())(root)
}

func (t *translation) topKeys() keys {
	const helper = "carrel needs no such helper"
	return keys{
		"network":     t.object(t.networkKeys()),
		"filesystem":  t.object(t.filesystemKeys()),
		"credentials": strict(t.credentialKeys()),
		"git":         t.object(t.gitKeys()),
		"default":     onlyDeny,

		"allowAllUnixSockets":       boolean(&t.network.allSockets),
		"enableWeakerNestedSandbox": boolean(&t.profile.Weak),
		"allowNestedUserNamespaces": boolean(&t.profile.Nested),
		"mandatoryDenySearchDepth":  number(&t.profile.Filesystem.ProtectDepth, 10),

		"allowPty":                     t.ignored("the command may always open terminals"),
		"enableWeakerNetworkIsolation": t.forMacOS,
		"allowAppleEvents":             t.forMacOS,
		"windows":                      t.ignored("it is for Windows"),
		"ignoreViolations":             t.ignored("it only hides reports"),
		"ripgrep":                      t.ignored(helper),
		"seccomp":                      t.ignored(helper),
		"socatPath":                    t.ignored(helper),
		"javaAgentJarPath":             t.ignored(helper),
		"bwrapPath":                    t.ignored("carrel looks for bubblewrap on PATH, if it needs it"),
	}
}

func (t *translation) gitKeys() keys { return keys{"safeDirectories": list(add(&t.safeDirectories))} }

func (t *translation) filesystemKeys() keys {
	files := &t.profile.Filesystem
	return keys{
		"denyRead":       t.paths(&files.DenyRead, profiles.Path{Yields: true}),
		"allowRead":      t.grants(&files.Read),
		"allowWrite":     t.grants(&files.Write),
		"denyWrite":      t.paths(&files.DenyWrite, profiles.Path{Final: true}),
		"allowGitConfig": boolean(&t.gitConfig),
		"default":        oneOf(&t.unlistedWrites, "deny", "allow"),
		"disabled":       boolean(&t.unenforced),

		"allowManagedReadPathsOnly": t.lock,
	}
}

func (t *translation) networkKeys() keys {
	const forCallback = "it acts only with filterRequest, which is for programs that embed srt"
	n := &t.network
	parentProxy := keys{
		"http":    set(&n.parent.HTTP),
		"https":   set(&n.parent.HTTPS),
		"noProxy": orEmpty(set(&n.parent.NoProxy)),
	}
	return keys{
		"allowedDomains":          list(add(&n.allowed)),
		"deniedDomains":           list(add(&n.denied)),
		"deniedDomainReasons":     n.readReasons,
		"deniedResolvedAddresses": list(add(&t.profile.Network.DenyResolved)),
		"allowUnixSockets":        list(text(t.addSocket)),
		"allowAllUnixSockets":     boolean(&n.allSockets),
		"httpProxyPort":           number(&n.httpPort, math.MaxUint16),
		"socksProxyPort":          number(&n.socksPort, math.MaxUint16),
		"parentProxy":             t.object(parentProxy),
		"default":                 onlyDeny,
		"allowManagedDomainsOnly": t.lock,

		"tlsTerminate": t.object(t.terminationKeys()),
		"allowRead":    t.requestRules(allowReads),
		"allowWrite":   t.requestRules(allowAll),
		"askRead":      t.requestRules(askAll),
		"askWrite":     t.requestRules(denyWrites),
		"denyRead":     t.requestRules(denyAll),
		"denyWrite":    t.requestRules(denyWrites),

		"allowLocalPorts":         t.localPorts,
		"allowLocalBinding":       t.forMacOS,
		"allowMachLookup":         t.forMacOS,
		"strictAllowlist":         t.ignored("the lists are always strict"),
		"ruleCallbacks":           t.ignored("a file can hold no callback, so what would be asked about is refused"),
		"allowPlaintextHeaderSet": t.ignored(forCallback),
		"ambiguousRequestTarget":  t.ignored(forCallback),

		"filterRequest": refuse("a file can hold no function",
			"write network.denyRead and network.denyWrite instead"),
		"mitmProxy": refuse("it sends nothing to a proxy on a Unix socket",
			"serve the proxy on a port, and name that in network.httpProxyPort"),
		"stripResponseHeaders": refuse("it removes no header from a reply",
			"let a proxy of your own do that, named in network.httpProxyPort"),
		"refuseOpaqueTunnels": refuse("it inspects only the hosts that a rule names",
			"move the hosts from allowedDomains to network.allowRead, or give them paths in network.allowWrite"),
		"requireHostMatch": refuse("it requires that the name inside a connection is allowed, not that it is the same",
			"remove the key if that is enough"),
	}
}

// object warns of the keys that srt would silently ignore.
func (t *translation) object(known keys) decoder {
	return decodeObject(known, func(key string, at profiles.Origin) error {
		if len(t.Warnings) >= maxEntries {
			return at.Errorf("there are more than %d unknown keys and other warnings; is this a file of settings?",
				maxEntries)
		}
		t.warn(at, "unknown key, which has no effect%s", suggestion(key, known))
		return errUnused
	})
}

// strict is for the objects in which srt too refuses an unknown key.
func strict(known keys) decoder {
	return decodeObject(known, func(key string, at profiles.Origin) error {
		return at.Errorf("unknown key%s", suggestion(key, known))
	})
}

func decodeObject(known keys, unknown func(key string, at profiles.Origin) error) decoder {
	return func(n node) error {
		return n.members(func(key string, value node) error {
			if decode, ok := known[key]; ok {
				return decode(value)
			}
			if isComment(key) {
				return errUnused
			}
			return unknown(key, value.at)
		})
	}
}

func suggestion(key string, known keys) string {
	byLowerCase := map[string]string{}
	for name := range known {
		byLowerCase[strings.ToLower(name)] = name
	}
	if nearest, ok := textutil.Nearest(key, slices.Sorted(maps.Keys(byLowerCase))); ok {
		return fmt.Sprintf("; did you mean %q?", byLowerCase[nearest])
	}
	return ""
}

// ignored is for a key that cannot make carrel's sandbox any tighter.
func (t *translation) ignored(why string) decoder {
	return func(n node) error {
		if !n.isOff() {
			t.note(n.at, why)
		}
		return errUnused
	}
}

// forMacOS is for a key that opens something there which carrel keeps closed.
func (t *translation) forMacOS(n node) error {
	if runtime.GOOS == "darwin" && !n.isOff() {
		t.warn(n.at, "carrel does not open this, so it has no effect")
		return errUnused
	}
	return t.ignored("it is for macOS")(n)
}

// refuse is for a key that would tighten the sandbox, and that carrel cannot honour.
func refuse(cause, remedy string) decoder {
	return func(n node) error {
		if n.isOff() {
			return nil
		}
		return n.at.Errorf("carrel cannot honour this, because %s; %s", cause, remedy)
	}
}

func onlyDeny(n node) error { return oneOf(new(profiles.Text), "deny")(n) }
