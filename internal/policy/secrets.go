package policy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

const maxSecretSize = 16 << 10

// secretFiles returns the denials that keep each from_file unreadable, by the secret's name.
func (r *resolver) secretFiles() (map[string]mount.Rule, error) {
	denials := map[string]mount.Rule{}
	for _, s := range r.profile.Secrets {
		if file := s.FromFile; file.Value != "" {
			rule, err := r.rule(mount.DenyRead, profiles.Path{Path: file.Value, Final: true, Origin: file.Origin})
			if err != nil {
				return nil, err
			}
			rule.Glob = ""
			denials[s.Name] = rule
		}
	}
	return denials, nil
}

// denySecretFiles hides a whole folder if it holds only secrets. That mount
// stays when a file in it is replaced, and covers the new file under its first name too.
func (r *resolver) denySecretFiles(request *mount.Request) error {
	denials, err := r.secretFiles()
	if len(denials) == 0 {
		return err
	}
	secrets, needed := map[string]bool{}, []string{request.Workdir, request.Home, request.HomeSource.Path}
	for _, denial := range denials {
		secrets[denial.Path] = true
	}
	for _, rule := range request.Rules {
		needed = append(needed, rule.Path)
	}
	for _, name := range slices.Sorted(maps.Keys(denials)) {
		file, folder := denials[name], denials[name]
		folder.Path, _ = filepath.Split(file.Path)
		if request.Rules = append(request.Rules, file); holdsOnly(folder.Path, secrets) && !isAnyOf(folder.Path, needed) {
			request.Rules = append(request.Rules, folder)
		}
	}
	return nil
}

// holdsOnly takes a folder with its final slash.
func holdsOnly(folder string, files map[string]bool) bool {
	opened, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer opened.Close()
	names, err := opened.Readdirnames(len(files) + 1)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !files[folder+name] })
}

func isAnyOf(path string, others []string) bool {
	info, _ := os.Stat(path) // nil is the same as no file
	return slices.ContainsFunc(others, func(other string) bool {
		otherInfo, _ := os.Stat(other)
		return os.SameFile(info, otherInfo)
	})
}

// resolveSecrets does not need the values to be there, so that a profile can be explained without them.
func (r *resolver) resolveSecrets(p *Policy) error {
	denials, err := r.secretFiles()
	if err != nil {
		return err
	}
	fromEnv := map[string]string{}
	for _, s := range r.profile.Secrets {
		if err := r.checkSecret(s); err != nil {
			return err
		}
		fromEnv[s.Name] = r.caller.Getenv(s.FromEnv.Value)
	}
	if p.SecretFiles, err = r.locateSecretFiles(p.Files); err != nil {
		return err
	}
	files := p.Files
	p.secretValue = func(s profiles.Secret) (string, error) {
		if s.FromFile.Value == "" {
			return valueIn(fromEnv[s.Name], s, s.FromEnv.Origin, describeVariable(s.FromEnv.Value))
		}
		path := denials[s.Name].Path
		text, err := readSecretFile(path, files)
		if err != nil {
			return "", s.FromFile.Origin.Errorf("cannot read %s: %w", path, err)
		}
		return valueIn(text, s, s.FromFile.Origin, path)
	}
	p.Inspection, err = filter.NewInspection(p.Hosts, r.profile.Secrets, p.secretValue)
	return err
}

// locateSecretFiles refuses a link that the agent could turn to some other file of the host's.
func (r *resolver) locateSecretFiles(files *mount.Policy) (paths []string, err error) {
	denials, err := r.secretFiles()
	for _, name := range slices.Sorted(maps.Keys(denials)) {
		canonical, err := files.Outside(denials[name].Path)
		if err != nil {
			return nil, denials[name].Origin.Errorf("%w", err)
		}
		paths = append(paths, canonical)
	}
	return paths, err
}

func (r *resolver) checkSecret(s profiles.Secret) error {
	_, isOwn := ownVariables("", Site{})[s.Name]
	switch {
	case s.Name == "" || strings.ContainsAny(s.Name, "=\x00"):
		return s.Origin.Errorf("a variable needs a name without =")
	case isOwn || s.Name == "HOME" || s.Name == "PATH":
		return s.Origin.Errorf("carrel sets %s itself; choose another name", s.Name)
	case (s.FromEnv.Value == "") == (s.FromFile.Value == ""):
		return s.Origin.Errorf("give it either from_env or from_file")
	}
	for _, set := range r.profile.Env.Set {
		if set.Name == s.Name {
			return set.Origin.Errorf("%s is a secret, so it holds a stand-in; remove it here", s.Name)
		}
	}
	return checkMask(s)
}

// describeVariable does not quote what may be the token itself, written under the wrong key.
func describeVariable(name string) string {
	if name != strings.ToUpper(name) || strings.ContainsAny(name, "-.+/=") {
		return "the variable that it names"
	}
	return "$" + name
}

func checkValue(text string, origin profiles.Origin, source string) (string, error) {
	switch value := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); {
	case value == "":
		return "", origin.Errorf("%s has no value; put the secret there", source)
	case len(text) > maxSecretSize:
		return "", origin.Errorf("%s holds more than 16 KiB; put only the secret there", source)
	case strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c == 0x7f }):
		return "", origin.Errorf("%s holds several lines or a control character, which no header can; put only the secret there", source)
	default:
		return value, nil
	}
}

// readSecretFile looks the path up anew, since Kubernetes, for one, rotates a secret by changing a link.
func readSecretFile(path string, files *mount.Policy) (string, error) {
	canonical, err := files.Outside(path)
	if err != nil {
		return "", err
	} else if files.Read(canonical).Allowed {
		return "", errors.New("it now leads to a file that the command can read; keep it outside the grants")
	}
	file, err := fsutil.OpenNoFollow(canonical)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSecretSize+1))
	return string(text), err
}

// hideSecrets puts stand-ins in the environment, also where a value lies under some other name.
func (r *resolver) hideSecrets(p *Policy) {
	if len(r.profile.Secrets) == 0 {
		return
	}
	standIns := p.Inspection.StandIns()
	for _, s := range r.profile.Secrets {
		// A variable that the profile asks for by its very name stays, to get the stand-in.
		if !slices.ContainsFunc(r.profile.Env.Pass, func(pass profiles.Text) bool { return pass.Value == s.FromEnv.Value }) {
			delete(p.passed, s.FromEnv.Value)
		}
		value, err := p.secretValue(s)
		if err != nil {
			continue // the run will not start
		}
		hide := func(text string) string {
			const unlikelyByChance = 8
			if len(value) < unlikelyByChance && strings.TrimSpace(text) != value {
				return text
			}
			return strings.ReplaceAll(text, value, standIns[s.Name])
		}
		for name, variable := range p.passed {
			p.passed[name] = Variable{hide(variable.Value), variable.Passed}
		}
		for name, text := range p.set {
			p.set[name] = hide(text)
		}
	}
	maps.Copy(p.set, standIns)
	r.maskVariables(p)
}

// SecretWarnings names each secret file that is hidden only by a mount, which the host's rename takes away for a moment.
func (p *Policy) SecretWarnings() (warnings []string) {
	for _, guard := range p.Plan.Guards {
		if slices.Contains(p.SecretFiles, guard.Path) {
			warnings = append(warnings, fmt.Sprintf("%s: %s is in a granted folder, where a file that replaces it can be read for a moment; if it is rotated, give it a folder of its own", guard.Origin, guard.Path))
		}
	}
	return warnings
}
