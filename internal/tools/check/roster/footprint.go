package roster

import (
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// footprintOf resolves a profile as a run from here would. number takes the place of the run's id.
func footprintOf(
	profile *profiles.Profile, self policy.Caller, number int, survey *mount.Survey,
) (footprint.Footprint, error) {
	// These would read the user's git files for each agent, and they grant nothing.
	profile.Git.Identity.On = false
	profile.Git.Settings.On = false
	backend := profile.Backend.Value
	system := mount.Linux
	if backend == "seatbelt" || runtime.GOOS == "darwin" {
		system = mount.MacOS
	}
	if system == mount.MacOS && runtime.GOOS != "darwin" {
		survey = nil // a Mac's folders are imagined, and the other agents must not see them
	}
	p, missing, err := policy.Foresee(profile, self, system, survey)
	if err != nil {
		return footprint.Footprint{}, err
	}
	mountless := backend == "landlock" || system == mount.MacOS
	if backend != "" || mountless {
		if err := askBackend(profile, mountless && len(missing) == 0); err != nil {
			return footprint.Footprint{}, err
		}
	}
	site := footprint.Site{SharedLoopback: system == mount.MacOS}
	if mountless {
		site.Private = p.Scratch(fmt.Sprint("RUN", number))
	}
	f := footprint.Of(p, site)
	for _, path := range missing {
		f.Warnings = append(f.Warnings, filepath.Clean(path)+" does not exist yet, and is taken for an empty folder; "+
			"create it before "+p.Name+" runs")
	}
	return f, nil
}

// askBackend tries the choice of backend. One without mounts refuses some rules
// too, which a dry run shows once the agent's folders are there.
func askBackend(profile *profiles.Profile, dryRun bool) (err error) {
	if dryRun {
		_, err = (&sandbox.Cmd{Profile: profile}).Describe()
		return err
	}
	choice := &profiles.Profile{Backend: profile.Backend, Weak: profile.Weak, Workdir: profiles.Text{Value: "/tmp"}}
	choice.Filesystem.System.Set = true
	_, _, err = (&sandbox.Cmd{Profile: choice}).Explain("read", "/")
	return err
}
