package srt

import (
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Notes say what a translation did not carry over.
type Notes struct {
	// Warnings are about settings that do not do what their author meant.
	Warnings []string
	// Idle are about settings that have nothing to do here.
	Idle []string
}

// translation is some files of settings on their way into one profile. Lists add
// up and scalars override. A key whose meaning depends on others waits in a field.
type translation struct {
	profile *profiles.Profile
	*Notes

	gitConfig, unenforced profiles.Switch
	unlistedWrites        profiles.Text
	safeDirectories       []profiles.Text
	network               network
	inspection            inspection
	credentials           []credential
}

func (t *translation) warn(at profiles.Origin, format string, args ...any) {
	t.Warnings = append(t.Warnings, at.Errorf(format, args...).Error())
}

func (t *translation) note(at profiles.Origin, why string) {
	t.Idle = append(t.Idle, at.String()+": "+why)
}

// read takes a file of either form.
func (t *translation) read(root node) error {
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

		"allowPty":                     t.idle("the command may always open terminals"),
		"enableWeakerNetworkIsolation": t.forMacOS,
		"allowAppleEvents":             t.forMacOS,
		"windows":                      t.idle("it is for Windows"),
		"ignoreViolations":             t.idle("it only hides reports"),
		"ripgrep":                      t.idle(helper),
		"seccomp":                      t.idle(helper),
		"socatPath":                    t.idle(helper),
		"javaAgentJarPath":             t.idle(helper),
		"bwrapPath":                    t.idle("carrel looks for bubblewrap on PATH, if it needs it"),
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
	}
}

func (t *translation) networkKeys() keys {
	const forCallback = "it acts only with filterRequest, which is for programs that embed srt"
	n := &t.network
	return keys{
		"allowedDomains":          list(add(&n.allowed)),
		"deniedDomains":           list(add(&n.denied)),
		"deniedDomainReasons":     n.readReasons,
		"deniedResolvedAddresses": list(add(&t.profile.Network.DenyResolved)),
		"allowUnixSockets":        list(text(t.addSocket)),
		"allowAllUnixSockets":     boolean(&n.allSockets),
		"httpProxyPort":           number(&n.httpPort, math.MaxUint16),
		"socksProxyPort":          number(&n.socksPort, math.MaxUint16),
		"parentProxy":             t.object(keys{"http": set(&n.parent.HTTP), "https": set(&n.parent.HTTPS), "noProxy": orEmpty(set(&n.parent.NoProxy))}),
		"default":                 onlyDeny,

		"tlsTerminate": t.object(t.terminationKeys()),
		"allowRead":    t.requestRules(allowReads),
		"allowWrite":   t.requestRules(allowAll),
		"askRead":      t.requestRules(denyAll),
		"askWrite":     t.requestRules(denyWrites),
		"denyRead":     t.requestRules(denyAll),
		"denyWrite":    t.requestRules(denyWrites),

		"allowLocalPorts":         t.localPorts,
		"allowLocalBinding":       t.forMacOS,
		"allowMachLookup":         t.forMacOS,
		"strictAllowlist":         t.idle("the lists are always strict"),
		"ruleCallbacks":           t.idle("a file can hold no callback, so what would be asked about is refused"),
		"allowPlaintextHeaderSet": t.idle(forCallback),
		"ambiguousRequestTarget":  t.idle(forCallback),

		"filterRequest":        refuse("a file can hold no function", "write network.denyRead and network.denyWrite instead"),
		"mitmProxy":            refuse("it sends nothing to a proxy on a Unix socket", "serve the proxy on a port, and name that in network.httpProxyPort"),
		"stripResponseHeaders": refuse("it removes no header from a reply", "let a proxy of your own do that, named in network.httpProxyPort"),
		"refuseOpaqueTunnels":  refuse("it inspects only the hosts that a rule names", "move the hosts from allowedDomains to network.allowRead, or give them paths in network.allowWrite"),
		"requireHostMatch":     refuse("it requires that the name inside a connection is allowed, not that it is the same", "remove the key if that is enough"),
	}
}

// object warns of the keys that srt would drop in silence.
func (t *translation) object(known keys) decoder {
	return decodeObject(known, func(key string, at profiles.Origin) error {
		if len(t.Warnings) >= maxEntries {
			return at.Errorf("there are more than %d unknown keys and other slips; is this a file of settings?", maxEntries)
		}
		t.warn(at, "unknown key, which has no effect%s", suggestion(key, known))
		return nil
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
			} else if isRemark(key) {
				return nil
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

// idle is for a key that can tighten nothing here.
func (t *translation) idle(why string) decoder {
	return func(n node) error {
		if !n.saysNothing() {
			t.note(n.at, why)
		}
		return nil
	}
}

// forMacOS is for a key that opens something there which carrel keeps closed.
func (t *translation) forMacOS(n node) error {
	if runtime.GOOS == "darwin" && !n.saysNothing() {
		t.warn(n.at, "carrel does not open this, so it has no effect")
		return nil
	}
	return t.idle("it is for macOS")(n)
}

// refuse is for a key that would tighten the sandbox, and that carrel cannot honour.
func refuse(cause, mend string) decoder {
	return func(n node) error {
		if n.saysNothing() {
			return nil
		}
		return n.at.Errorf("carrel cannot honour this, because %s; %s", cause, mend)
	}
}

func onlyDeny(n node) error { return oneOf(new(profiles.Text), "deny")(n) }
