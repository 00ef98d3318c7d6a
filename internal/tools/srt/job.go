package srt

import (
	"errors"
	"path/filepath"

	"github.com/carrel-sandbox/carrel/profiles"
)

// Job says how to run a command that the SDK's SandboxManager has wrapped. sdk/typescript/src/srt/session.ts writes it.
type Job struct {
	// Folder is the manager's. Its parent holds those of all the user's managers.
	Folder string
	// Settings is the file with this command's settings. Without it, Claude Code's for the folder Project apply.
	// That is the manager's choice and not the command's working directory, which an agent may have prepared.
	Settings, Project string
	// Key and Text name the command in its violations.
	Key, Text string
	// Ask says that the manager decides on hosts that no rule matches, and Trace that refused files are violations.
	Ask, Trace bool
}

// Open returns the profile for the job.
func (j Job) Open(notes *Notes) (*profiles.Profile, error) {
	if !filepath.IsAbs(j.Folder) {
		return nil, errors.New("--manager is for the SandboxManager of carrel's SDK; leave it out")
	}
	t := newOpenTranslation(notes)
	profile, err := j.openSettings(t)
	if err != nil {
		return nil, err
	}
	// The managers' folders hold the rules of other commands. A weak backend cannot hide a path beneath a grant.
	origin := profiles.Origin{Key: "the SandboxManager's folder"}
	folders := profiles.Path{Path: filepath.Dir(j.Folder), Final: true, Origin: origin}
	if profile.Weak.On {
		profile.Filesystem.DenyWrite = append(profile.Filesystem.DenyWrite, folders)
	} else {
		profile.Filesystem.DenyRead = append(profile.Filesystem.DenyRead, folders)
	}
	if j.Ask && !t.managed.locks(lockOfDomains) {
		origin := profiles.Origin{Key: "the ask callback"}
		// "*" is every public address. srt asks about local ones too.
		for _, hosts := range []string{"*", "127.0.0.1", "::1", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} {
			profile.Network.Ask = append(profile.Network.Ask, profiles.Text{Value: hosts, Origin: origin})
		}
		// srt waits for ever, and this is the longest that carrel does.
		profile.Network.AskTimeout = profiles.Text{Value: "24h", Origin: origin}
	}
	return profile, nil
}

func (j Job) openSettings(t *translation) (*profiles.Profile, error) {
	if j.Settings != "" {
		return t.open(j.Settings)
	}
	files := claudeCodeFilesOf(j.Project, t.caller)
	if err := t.readFiles(existing(files)); err != nil {
		return nil, err
	}
	// Even those that are missing must not be written, since the next command reads them.
	t.profile.Files = files
	return t.profile, t.finishOpen()
}
