// Package profiles reads carrel's YAML profiles.
//
// A Profile holds what was written and where. Nothing here looks at the paths
// or hosts that it names: packages mount and filter judge those.
//
// What it exports is stable API, but for the few names that say otherwise.
package profiles

import (
	"fmt"
	"strconv"
)

// Profile is one agent's settings, merged from one or more files and presets.
// The zero value grants the operating system's files and nothing else.
type Profile struct {
	Name       Text
	Workdir    Text
	Home       Text
	Filesystem Filesystem
	Network    Network
	Secrets    []Secret
	Env        Env
	Git        Git
	// GitConfig is git.config: settings by key, as `git config` takes them. git gets all of them, in order.
	// It is not a field of Git, which must stay comparable.
	GitConfig []Pair
	Limits    Limits
	Log       Text
	// Trace adds the files that the command was refused to its denials and its log.
	Trace Switch
	// Nested lets the command make namespaces.
	Nested  Switch
	Backend Text
	Weak    Switch

	// Files are the absolute paths of the files that were read.
	Files []string
	// Presets are the names of the built-in profiles that were read.
	Presets []string
	// Given are the profiles that were asked for, without those that they extend: absolute paths, and
	// the names of presets. OwnFile is the last of them that is a file in carrel's format, if any is.
	Given   []string
	OwnFile string

	// guessedName is the stem of the last of several files, if none of them has a name.
	guessedName Text
}

// Filesystem says which paths the command may see.
type Filesystem struct {
	// System grants the built-in list of operating system paths. It is on unless set.
	System Switch
	// Toolchains grants the programs on the caller's PATH.
	Toolchains Switch
	Read       []Path
	Write      []Path
	// Overlay paths are readable, and writes to them are private and gone at exit.
	Overlay []Path
	// Draft folders are like Overlay ones, but their changes are kept under the agent's name, to be applied later.
	Draft []Path
	// DraftWorkdir turns the write grant that holds the working directory into a draft, as --draft does. No key sets it.
	DraftWorkdir Switch
	DenyRead     []Path
	DenyWrite    []Path
	// Private folders are empty and writable inside, and gone at exit.
	Private []Text
	// Unprotect lifts built-in protected names.
	Unprotect []Text
	// Quarantine renames a protected name that appears during the run.
	Quarantine Switch
	// ProtectDepth is how many levels of the working directory are searched for protected names.
	ProtectDepth Text
	// Temporary, if set, is the absolute path of the private folder that TMPDIR names. It must
	// exist. /tmp and the home folder are then not private. No key sets it, and it is not stable.
	Temporary Text
	Devices   []Path
}

// Network says which hosts the command may reach, and how.
type Network struct {
	Allow []Text
	Deny  []Text
	// Ask lists the hosts that wait for an answer, for at most AskTimeout. Deny wins, and Allow needs no answer.
	Ask        []Text
	AskTimeout Text
	// DenyReasons holds, by entry of Deny, a text for its refusals.
	DenyReasons []Pair
	// DenyResolved are the addresses that an allowed name may not resolve to.
	DenyResolved  []Text
	Hosts         []Pair
	Resolver      Text
	UpstreamProxy Text
	Upstream      Upstream
	Publish       []Publication
	// Accept lists, for each port inside, the agents that may reach it.
	Accept []Listing
	// Requests lists, for each host, the only requests that it may be sent.
	Requests []Listing
	// DenyRequests lists, for each host, requests that it may not be sent. An entry is
	// "METHODS /PATH [unless [HOST]/PATH...]", where METHODS may be *, READ or WRITE.
	DenyRequests []Listing
	// Push is the key git.push: for each HOST[:PORT]/PATH, the only branches that may be pushed there.
	Push        []Listing
	UnixSockets []Path
	// OtherSockets is "open" or "closed", for the host's sockets that UnixSockets does not name.
	OtherSockets Text
	CA           []Path
}

// Upstream replaces Network.UpstreamProxy for single kinds of traffic.
type Upstream struct {
	HTTP, HTTPS Text
	// SOCKS is the HOST:PORT of a SOCKS5 proxy, for clients that ask by SOCKS5.
	SOCKS Text
	// NoProxy lists, as NO_PROXY does, the hosts that HTTP and HTTPS do not apply to.
	NoProxy Text
}

// Publication is an entry of network.publish.
type Publication struct {
	Text
	// Shared tells `carrel check` that other agents are meant to reach the port.
	Shared bool
}

// Secret is a credential that the command can use but never read.
type Secret struct {
	// Name is the variable that holds a placeholder for it inside.
	Name              string
	FromEnv, FromFile Text
	Hosts             []Text
	// Extract is a regular expression whose first group is the value, where that is only a part of the text.
	Extract Text
	// MaskFile shows FromFile inside, with the placeholder in the value's place.
	MaskFile Switch
	// Exclusive refuses any other credential on those hosts.
	Exclusive Switch
	Origin    Origin
}

// Limits bound what the whole process tree may use.
type Limits struct {
	Memory, Processes, CPUs, Time, Tmp, FileSize Text
	// Draft bounds the space of each draft's own files. It is 10GiB unless set.
	Draft Text
}

// Git says what the command gets of the caller's git settings.
type Git struct {
	// Identity brings the caller's name, address and default branch.
	Identity Switch
	// Settings brings those of the caller's settings that change what git records, and no credential.
	Settings Switch
}

// Env says which variables the command gets.
type Env struct {
	Pass []Text
	// Deny keeps variables of the caller's out, whatever would let them through.
	Deny []Text
	Set  []Pair
	// Path are folders to put first on PATH.
	Path []Text
}

// Text is a string as it was written. The empty string means unset.
type Text struct {
	Value  string
	Origin Origin
}

// Switch is a boolean that may be unset.
type Switch struct {
	Set, On bool
	Origin  Origin
}

// Or returns the switch's value, or fallback if it is unset.
func (s Switch) Or(fallback bool) bool {
	if s.Set {
		return s.On
	}
	return fallback
}

// Path is a path or glob as it was written.
type Path struct {
	Path string
	// Optional lets the path be missing.
	Optional bool
	// Shared tells `carrel check` that other agents are meant to use the path too.
	Shared bool
	// Final keeps a denial in force against the grants beneath it.
	Final bool
	// Yields makes a denial of reading give way to a grant of the same path, and
	// a grant give way to such a denial above it.
	Yields bool
	Origin Origin
}

// Pair is one entry of a mapping. Of two with one name, the later holds.
type Pair struct {
	Name, Value string
	Origin      Origin
}

// Listing is one entry of a mapping of lists. Two with one name add up.
type Listing struct {
	Name   string
	Values []Text
	Origin Origin
}

// Origin is where a setting was written.
type Origin struct {
	// File is empty for a flag or a built-in rule.
	File string
	Line int
	// Key is a dotted key, a flag, or the description of a built-in rule.
	Key string
	// Folder is the absolute folder of File, if it has one.
	Folder string
}

// String gives the origin in the form "agent.yaml:4: filesystem.read".
func (o Origin) String() string {
	place := o.File
	if o.Line > 0 {
		place += ":" + strconv.Itoa(o.Line)
	}
	if place == "" || o.Key == "" {
		return place + o.Key
	}
	return place + ": " + o.Key
}

// Errorf returns an error that starts with the origin.
func (o Origin) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if place := o.String(); place != "" {
		return fmt.Errorf("%s: %w", place, err)
	}
	return err
}
