package sbpl

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/mount"
)

// Request is everything that a Profile is generated from.
type Request struct {
	Plan *mount.Plan
	// Scratch is this run's canonical folder, which holds the command's HOME
	// and TMPDIR. It is readable and writable, and Unix sockets work in it.
	Scratch string
	// Readable are further canonical paths to read. They are never writable.
	Readable []string
	// Terminal is the private pty's device path, if there is one.
	Terminal string
	// ProxyPorts are the gateway's ports on loopback.
	ProxyPorts []uint16
	// LocalPorts are the host's loopback ports that the command may connect to.
	LocalPorts []uint16
	// ServePorts are the loopback ports that the command may listen on and accept from.
	ServePorts []uint16
	// Tag marks this run's denials in the system log.
	Tag string
}

// Parameter is one -D Name=Value of sandbox-exec.
type Parameter struct{ Name, Value string }

// Profile is the input of sandbox-exec. Text holds no path: each is a Parameter,
// which Seatbelt never parses.
type Profile struct {
	Text       string
	Parameters []Parameter
}

// maxArgumentBytes is macOS's ARG_MAX of 1 MiB, less a quarter for the
// command's own arguments and environment.
const maxArgumentBytes = 768 << 10

// Generate returns the profile that allows what r lists and nothing else.
func Generate(r Request) (Profile, error) {
	if err := r.check(); err != nil {
		return Profile{}, err
	}
	files, err := newTree(r)
	if err != nil {
		return Profile{}, err
	}
	w := newWriter(r.Tag)
	w.base()
	w.files(files)
	w.devices(r.Terminal)
	w.network(r, files)

	profile := Profile{Text: w.text.String(), Parameters: w.parameters}
	for _, p := range profile.Parameters {
		if !isClean(p.Value) {
			return Profile{}, fmt.Errorf("a Seatbelt rule for %q would never match; name it by its canonical path", p.Value)
		}
	}
	if size := profile.argumentBytes(); size > maxArgumentBytes {
		return Profile{}, fmt.Errorf("the Seatbelt profile takes %d KiB for %d paths, "+
			"and macOS's argument limit leaves it %d KiB; "+
			"grant or deny whole folders in place of globs that match many files",
			size>>10, len(profile.Parameters), maxArgumentBytes>>10)
	}
	return profile, nil
}

func (r Request) check() error {
	switch {
	case r.Plan == nil:
		return errors.New("a Seatbelt profile needs a mount plan")
	case r.Plan.Nested:
		return errors.New("the seatbelt backend cannot hold another sandbox, as Seatbelt does not nest; " +
			"remove `nested`, and turn the inner sandbox off")
	case !regexp.MustCompile(`^[A-Za-z0-9._-]{1,128}$`).MatchString(r.Tag):
		return fmt.Errorf("the tag %q cannot go into a Seatbelt profile; "+
			"use 1 to 128 letters, digits, dots, hyphens and underscores", r.Tag)
	case slices.Contains(slices.Concat(r.ProxyPorts, r.LocalPorts, r.ServePorts), 0):
		return errors.New("port 0 cannot go into a Seatbelt profile; name the port itself")
	}
	return nil
}

// isClean reports whether p is spelled as the kernel spells the paths that it matches.
func isClean(p string) bool {
	return path.IsAbs(p) && path.Clean(p) == p && !strings.Contains(p, "\x00")
}

// argumentBytes is what exec counts for the profile's arguments.
func (p Profile) argumentBytes() int {
	const terminatorAndPointer = 1 + 8
	size := len("-p") + len(p.Text) + 2*terminatorAndPointer
	for _, parameter := range p.Parameters {
		size += len("-D") + len(parameter.Name) + len("=") + len(parameter.Value) + 2*terminatorAndPointer
	}
	return size
}
