package srt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file makes the sandbox that srt does, in which all is readable that is not denied.

const temporary = "/tmp/claude"

// Open returns the profile for `srt --settings file`. With no file it reads the
// user's own, which may be missing.
func Open(file string, notes *Notes) (*profiles.Profile, error) {
	return newOpenTranslation(notes).open(file)
}

// newOpenTranslation is for this process, since only the command line acts as srt.
func newOpenTranslation(notes *Notes) *translation {
	return newTranslation(&profiles.Profile{Name: profiles.Text{Value: "srt", Origin: asInSrt}}, caller.Self(), notes)
}

func (t *translation) open(file string) (*profiles.Profile, error) {
	named := file != ""
	if !named {
		home := t.caller.Getenv("HOME")
		if home == "" {
			return nil, errors.New("cannot find ~/.srt-settings.json; set HOME, or name a file with --settings")
		}
		file = filepath.Join(home, ".srt-settings.json")
	}
	err := t.readFiles([]string{file})
	if err != nil && (named || !errors.As(err, new(missingError))) {
		return nil, err
	}
	file, err = t.caller.Abs(file)
	if err != nil {
		return nil, err
	}
	// Even if it is missing, the command must not write the rules of the next run.
	t.profile.Files = []string{file}
	return t.profile, t.finishOpen()
}

func (t *translation) finishOpen() error {
	files := &t.profile.Filesystem
	if t.unenforced.On {
		*files = profiles.Filesystem{}
	}
	gitSettings, _ := strconv.Atoi(t.caller.Getenv("GIT_CONFIG_COUNT"))
	t.dropUnavailable()
	if err := t.finish(max(0, gitSettings)); err != nil {
		return err
	}
	implicit := profiles.Path{Yields: true}
	files.System = profiles.Switch{Set: true, Origin: asInSrt}
	files.Read = append(files.Read, rule(implicit, "/", asInSrt))
	if at, all := t.allWritable(); all {
		files.Write = append(files.Write, rule(implicit, "/", at))
		files.ProtectDepth = profiles.Text{}
	}
	if t.caller.Getenv("HOME") != "" {
		files.Write = append(files.Write, rule(implicit, "~/.npm/_logs", asInSrt))
		files.Write = append(files.Write, rule(implicit, "~/.claude/debug", asInSrt))
	}
	// Agents that run under srt keep their state in these, and its settings have no key to unprotect a name.
	agentState := []string{
		".claude/settings.json", ".claude/settings.local.json", ".codex", ".cursor", ".gemini",
		".opencode", "opencode.json", "opencode.jsonc",
	}
	for _, name := range agentState {
		files.Unprotect = append(files.Unprotect, profiles.Text{Value: name, Origin: asInSrt})
	}
	files.Temporary = profiles.Text{Value: temporary, Origin: asInSrt}
	t.inheritProxies()
	t.inheritRoots()
	t.openEnvironment()
	return nil
}

func (t *translation) allWritable() (profiles.Origin, bool) {
	if t.unenforced.Set {
		return t.unenforced.Origin, t.unenforced.On
	}
	return t.unlistedWrites.Origin, t.unlistedWrites.Value == "allow"
}

// inheritRoots keeps the caller's CA certificates trusted when carrel replaces the variables that name them.
func (t *translation) inheritRoots() {
	network := &t.profile.Network
	if len(t.profile.Secrets)+len(network.Requests)+len(network.DenyRequests)+len(network.CA) == 0 {
		return
	}
	for _, name := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		// The system's own bundle is there anyway.
		if file := t.caller.Getenv(name); file != "" && file != "/etc/ssl/certs/ca-certificates.crt" {
			network.CA = append(network.CA, rule(profiles.Path{}, "${"+name+"}", profiles.Origin{Key: name}))
		}
	}
}

func (t *translation) openEnvironment() {
	env := &t.profile.Env
	env.Pass = append(env.Pass, profiles.Text{Value: "*", Origin: asInSrt})
	set := func(value string, names ...string) {
		for _, name := range names {
			env.Set = append(env.Set, profiles.Pair{Name: name, Value: value, Origin: asInSrt})
		}
	}
	if folder := cmp.Or(t.caller.Getenv("CLAUDE_CODE_TMPDIR"), t.caller.Getenv("CLAUDE_TMPDIR")); folder != "" {
		set(folder, "TMPDIR")
	}
	// On macOS the gateway's ports are not known yet.
	if runtime.GOOS == "linux" {
		port := strconv.Itoa(filter.HTTPPort)
		socks := "localhost:" + strconv.Itoa(filter.SOCKSPort)
		set("http://localhost:"+port, "GRPC_PROXY", "grpc_proxy", "DOCKER_HTTP_PROXY", "DOCKER_HTTPS_PROXY")
		set("socks5h://"+socks, "FTP_PROXY", "ftp_proxy")
		set(socks, "RSYNC_PROXY")
		set("http", "CLOUDSDK_PROXY_TYPE")
		set("localhost", "CLOUDSDK_PROXY_ADDRESS")
		set(port, "CLOUDSDK_PROXY_PORT")
	}
}

// MakeTemporary makes the host's folder that the private TMPDIR is mounted on. It
// stays there, empty, since removing it would take it from other sandboxes.
func MakeTemporary() error {
	err := os.Mkdir(temporary, 0o755)
	if errors.Is(err, os.ErrExist) {
		// Anyone could have planted a link, to have some other folder covered.
		if info, statErr := os.Lstat(temporary); statErr == nil && info.IsDir() {
			return nil
		}
		return errors.New(temporary + " is not a folder, so it cannot be TMPDIR; remove it")
	}
	if err != nil {
		return fmt.Errorf("cannot make the folder for TMPDIR: %w", err)
	}
	return nil
}
