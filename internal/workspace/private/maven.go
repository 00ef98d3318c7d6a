package private

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/mount"
)

const mavenSettings = "/etc/maven"

// MavenMirror is a folder below Own, with a link to each part of /etc/maven that is granted.
const MavenMirror = "/maven"

func isPartOfMavenSettings(step mount.Step) bool {
	return step.Op == mount.BindRead && filepath.Dir(step.Path) == mavenSettings
}

// MirrorsMaven reports whether /etc/maven is granted only in part, and so needs the mirror.
func MirrorsMaven(plan *mount.Plan) bool {
	return slices.ContainsFunc(plan.Steps, isPartOfMavenSettings)
}

func (f Folder) mirrorMaven(plan *mount.Plan) error {
	if !MirrorsMaven(plan) {
		return nil
	}
	mirror := f.Own() + MavenMirror
	err := os.Mkdir(mirror, 0o700)
	for _, step := range plan.Steps {
		if err == nil && isPartOfMavenSettings(step) {
			err = os.Symlink(step.Path, filepath.Join(mirror, filepath.Base(step.Path)))
		}
	}
	return err
}
