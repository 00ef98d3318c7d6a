package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/bwrap"
	"github.com/carrel-sandbox/carrel/internal/backend/landlock"
	"github.com/carrel-sandbox/carrel/internal/backend/native"
	"github.com/carrel-sandbox/carrel/internal/backend/seatbelt"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

const auto = "auto"

// backends are in the order that auto tries them.
func backends() []*backend.Backend {
	return []*backend.Backend{native.Full, bwrap.Backend, native.Weak, landlock.Backend, seatbelt.Backend}
}

// candidates returns the backends that a profile accepts. There is no probe:
// each is tried in earnest, so that choosing costs the first one nothing.
func candidates(profile *profiles.Profile) ([]*backend.Backend, error) {
	name := cmp.Or(profile.Backend.Value, auto)
	origin := profile.Backend.Origin
	var named, accepted []*backend.Backend
	for _, b := range backends() {
		if b.Name == name || name == auto && b.New != nil {
			named = append(named, b)
		}
	}
	if len(named) == 0 {
		return nil, origin.Errorf("there is no backend %q; write auto, native, bwrap, landlock or seatbelt", name)
	}
	for _, b := range named {
		if !b.Weak || profile.Weak.On {
			accepted = append(accepted, b)
		}
	}
	if len(accepted) == 0 {
		losses := strings.Join(named[0].Losses(&mount.Plan{}), ", ")
		return nil, origin.Errorf("%s is a weak backend: %s; accept that with --weak or `weak: true`", name, losses)
	}
	return accepted, nil
}

func systemOf(b *backend.Backend) mount.System {
	if b == seatbelt.Backend {
		return mount.MacOS
	}
	return mount.Linux
}

func notOnThisSystem(b *backend.Backend) error {
	return backend.Unavailable{
		Cause:  fmt.Errorf("it does not exist on %s", runtime.GOOS),
		Remedy: "use --backend auto, or --dry-run to see the plan of " + b.Name,
	}
}

// firstThatWorks goes on to the next backend only if the host, and not the profile, stopped this one.
func firstThatWorks(choices []*backend.Backend, weak bool, try func(*backend.Backend) error) error {
	var waysOut []string
	for _, b := range choices {
		err := try(b)
		if _, hostsFault := errors.AsType[backend.Unavailable](err); !hostsFault || lacksDescriptors(err) {
			return err
		}
		waysOut = append(waysOut, b.Title()+": "+err.Error())
	}
	if !weak && runtime.GOOS == "linux" {
		waysOut = append(waysOut, "Or accept a weaker sandbox with --weak")
	}
	return fmt.Errorf("no sandbox can be built on this host, so nothing was run. %s. `carrel doctor` shows what works here",
		strings.Join(waysOut, ". "))
}

// explainShortage adds the remedy to a failure for lack of descriptors.
func explainShortage(err error) error {
	if lacksDescriptors(err) {
		return fmt.Errorf("%w; raise ulimit -n", err)
	}
	return err
}

// lacksDescriptors looks at the error's text, as that may come from bubblewrap. ETOOMANYREFS counts
// because the same limit bounds the descriptors that all of a user's processes have in transit.
func lacksDescriptors(err error) bool {
	text := strings.ToLower(err.Error())
	return strings.Contains(text, syscall.EMFILE.Error()) || strings.Contains(text, syscall.ETOOMANYREFS.Error())
}
