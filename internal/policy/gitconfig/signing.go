package gitconfig

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// copySigning lets git sign through an ssh or gpg agent that the profile grants. The private key stays outside.
// Where the caller signs and the command cannot, it warns.
func (g *generator) copySigning() {
	// unmet are the settings that ask for a signature, unless the profile has its own value.
	var unmet settings
	for _, name := range []string{"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"} {
		if s, _ := g.users.last(name); git.IsTrue(s.value) && !g.own.has(name) {
			unmet = append(unmet, s)
		}
	}
	if len(unmet) == 0 && !g.users.has("user.signingkey") {
		return
	}
	copyKey := g.copyGPGKey
	if g.users.value("gpg.format") == "ssh" {
		copyKey = g.copySSHKey
	}
	remedy := copyKey()
	if remedy == "" {
		g.copyIf(func(name string) bool { return name == "gpg.format" })
		g.copied = append(g.copied, unmet...)
	} else if len(unmet) > 0 {
		g.warn("your git has %s, but what git records inside will not be signed; %s, or set %[1]s to false under "+
			"git.config", unmet[0].name(), remedy)
	}
}

// copyGPGKey copies the key's id. If it cannot be used inside, the result says what is missing.
func (g *generator) copyGPGKey() (remedy string) {
	isAgent := func(socket string) bool { return strings.HasPrefix(filepath.Base(socket), "S.gpg-agent") }
	if !slices.ContainsFunc(g.Files.Plan().Sockets, isAgent) {
		return "add gpg-agent's socket to network.unix_sockets and your public keyring to filesystem.read"
	}
	g.copyIf(func(name string) bool { return name == "user.signingkey" })
	return ""
}

// copySSHKey copies the public key. If it cannot be used inside, the result says what is missing.
func (g *generator) copySSHKey() (remedy string) {
	socket := g.Getenv("SSH_AUTH_SOCK")
	plan := g.Files.Plan()
	verdict := g.Files.Read(fsutil.Join(g.Workdir, socket))
	if socket == "" || !verdict.Allowed || !plan.OpenSockets && !slices.Contains(plan.Sockets, verdict.Path) {
		return "add ${SSH_AUTH_SOCK} to network.unix_sockets and SSH_AUTH_SOCK to env.pass"
	}
	if g.own.has("user.signingkey") {
		return ""
	}
	key, isSet := g.users.last("user.signingkey")
	if !isSet && g.users.value("gpg.ssh.defaultkeycommand") == "ssh-add -L" {
		g.set("gpg.ssh.defaultkeycommand", "ssh-add -L")
		return ""
	}
	public := g.publicKey(key)
	if public == "" {
		return "write the public key as user.signingKey under git.config"
	}
	g.set("user.signingkey", "key::"+public)
	return ""
}

// publicKey returns the public half of an ssh key, which the setting may spell out or name by either of its files.
func (g *generator) publicKey(key setting) string {
	if public := parsePublicKey(strings.TrimPrefix(key.value, "key::")); public != "" {
		return public
	}
	path := fsutil.Join(g.Workdir, g.expand(key.value))
	for _, file := range []string{path + ".pub", path} {
		text, _ := g.readNamedBy(key, file)
		if public := parsePublicKey(text); public != "" {
			return public
		}
	}
	return ""
}

// parsePublicKey returns the type and the data of an OpenSSH public key. It gives "" for any other text, and so for a
// private key.
func parsePublicKey(text string) string {
	words := strings.Fields(text)
	if len(words) < 2 || !strings.HasPrefix(words[1], "AAAA") {
		return ""
	}
	if family, _, _ := strings.Cut(words[0], "-"); family != "ssh" && family != "ecdsa" && family != "sk" {
		return ""
	}
	return words[0] + " " + words[1]
}
