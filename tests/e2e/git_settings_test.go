package e2e

import (
	"os"
	"strings"
	"testing"
)

// gitProfile extends the presets default and git.
func (w *world) gitProfile(format string, args ...any) []string {
	return w.profile("extends: [default, git]\n"+format, args...)
}

func TestGitRecordsWhatTheUsersWould(t *testing.T) {
	w := gitWorld(t)
	w.file("../home/.config/git/ignore", "private.txt\n")
	w.file("../home/attributes", "*.raw -text\n")
	w.sh(`git config --global core.autocrlf input; git config --global core.attributesFile '~/attributes'
		git config --global credential.helper '!echo hunter2'; git config --global url.https://hunter2@a.test/.insteadOf a:
		printf 'a\r\n' | tee private.txt crlf.txt > crlf.raw`)
	const record = `git add -A 2>/dev/null; git clean -n; git ls-files; git cat-file -s :crlf.txt; git cat-file -s :crlf.raw; git reset -q`
	onHost := w.sh(record)
	if onHost != "crlf.raw\ncrlf.txt\nfile\n2\n3\n" {
		t.Fatal("the host's git gave", onHost)
	}
	w.run(withGit, "-c", record+`; ! grep -r hunter2 "$(dirname "$GIT_CONFIG_SYSTEM")"`).want(0, onHost).saysNothingButTheGitWarning()
	onlyIdentity := w.profile("filesystem: {write: [.]}\ngit: {identity: true}")
	w.run(onlyIdentity, "-c", record).want(0, "crlf.raw\ncrlf.txt\nfile\nprivate.txt\n3\n3\n")
}

func TestGitsIncludesApplyAsOutside(t *testing.T) {
	w := gitWorld(t)
	w.sh("git checkout -qb team/topic; git remote add origin https://a.test/acme/app.git; mkdir sub")
	w.file("../home/other", "[user]\nemail = other@a.test\n")
	matched := 0
	conditions := []string{
		"gitdir:" + w.root + "/", "gitdir:workspace/", "gitdir:workspace", "gitdir:workspace/.git", "gitdir:workspace/.git/",
		"gitdir:WORKSPACE/", "gitdir/i:WORKSPACE/", "gitdir:~/", "gitdir:./", "gitdir:{workspace,x}/", "gitdir:/*/.git",
		"onbranch:team/", "onbranch:team", "onbranch:*/topic", "onbranch:*", "unknown:x",
		"hasconfig:remote.*.url:https://a.test/acme/**", "hasconfig:remote.*.url:https://a.test/*",
	}
	for _, condition := range conditions {
		w.file("../home/.gitconfig", "[user]\nemail = ada@a.test\n[includeIf \""+condition+"\"]\npath = ~/other\n")
		onHost := w.sh("git -C sub config user.email")
		matched += strings.Count(onHost, "other")
		flags := w.profile("workdir: %s/sub\nfilesystem: {write: [..]}\ngit: {identity: true}", w.workspace)
		if inside := w.run(flags, "git", "config", "user.email").stdout; inside != onHost {
			t.Errorf("%s gives %q inside, and %q outside", condition, inside, onHost)
		}
	}
	if matched < 6 || matched > len(conditions)-6 {
		t.Errorf("%d conditions were true, which tells too little", matched)
	}
}

func TestGitsIgnoreFileCannotBeAimedAtAKey(t *testing.T) {
	w := gitWorld(t)
	key := w.file("../home/key", "hunter2\n")
	const search = `grep -rh hunter2 "$(dirname "$GIT_CONFIG_SYSTEM")"`
	w.file("../home/.gitconfig", "[core]\nexcludesFile = "+key+"\n")
	w.run(withGit, "-c", search).want(0, "hunter2\n")

	// The workspace is the user's dotfiles, which an earlier run has changed.
	w.file("../home/.gitconfig", "[include]\npath = "+w.file("settings", "[core]\nexcludesFile = "+key+"\n")+"\n")
	w.run(withGit, "-c", search).want(1, "").says("git inside does not get "+key, "the agent can write")
	w.file("../home/.gitconfig", "[core]\nexcludesFile = "+w.link("ignore", key)+"\n")
	w.run(withGit, "-c", search).want(1, "").says("could have planted the symlink")
}

func TestGitLFSStoresPointers(t *testing.T) {
	w := gitWorld(t)
	program(t, "git-lfs")
	w.env = append(w.env, "GIT_CONFIG_NOSYSTEM=1")
	w.sh("git lfs install; git lfs track '*.bin'")
	w.file("big.bin", strings.Repeat("large", 1000))
	w.run(withGit, "-c", "git add -A && git commit -qm second").want(0, "")
	contains(t, w.sh("git cat-file -p HEAD:big.bin"), "git-lfs.github.com/spec", "size 5000")
	if size := w.sh("rm big.bin; git checkout -q big.bin; wc -c < big.bin"); strings.TrimSpace(size) != "5000" {
		t.Error("the host checks out a file of size", size)
	}
}

func TestAFilterThatIsNotCopiedStopsGit(t *testing.T) {
	w := gitWorld(t)
	w.sh(`git config --global filter.crypt.clean 'TOKEN=hunter2 tr a-z n-za-m'; echo 'vault filter=crypt' > .gitattributes
		echo plain > vault; echo other > other`)
	w.run(withGit, "-c", "git add other && ! git config -l | grep hunter2").want(0, "").saysNothingButTheGitWarning()
	w.run(withGit, "git", "add", "vault").want(128, "").says("set it under git.config", "clean filter 'crypt' failed")
	own := w.gitProfile("git: {config: {filter.crypt.clean: tr a-z n-za-m}}")
	w.run(own, "-c", "git add vault && git cat-file -p :vault").want(0, "cynva\n")
}

func TestGitConfigMergesAcrossProfiles(t *testing.T) {
	w := gitWorld(t)
	first := w.gitProfile("git: {config: {pull.rebase: true, user.name: First, safe.directory: /a}}")
	second := w.profile(`git: {config: {user.name: "Second\n[a]\nb = \"c\" # \\", safe.directory: /b, 'url.Ab"c.d.insteadOf': x}}`)
	w.run(append(first, second...), "-c", `git config pull.rebase; git config user.name; git config --get-all safe.directory
		git config 'url.Ab"c.d.insteadof'; git config user.email; git config a.b`).
		want(1, "true\nSecond\n[a]\nb = \"c\" # \\\n/a\n/b\nx\nada@a.test\n").saysNothingButTheGitWarning()
	for _, key := range []string{"rebase", "pull.", ".a", "pull.1st", "a b.c", `"a.b\nc.d"`} {
		w.refuses(w.profile("filesystem: {write: [.]}\ngit: {config: {%s: x}}", key), "agent.yaml:2", "git has no such key")
	}
	w.refuses(w.gitProfile("git: {config: {a.b: c}}\nenv: {set: {GIT_CONFIG_NOSYSTEM: 1}}"), "git would not read this")

	const numbered = "env: {set: {GIT_CONFIG_COUNT: 1, GIT_CONFIG_KEY_0: %s, GIT_CONFIG_VALUE_0: x}}"
	w.run(append(w.gitProfile(numbered, "a.b"), w.profile(numbered, "c.d")...), "true").want(0, "").
		says("replaces the git setting", "git.config")
}

func TestGitSignsThroughAGrantedSSHAgent(t *testing.T) {
	w := gitWorld(t)
	needsAccount(t)
	socket := w.path("../agent")
	w.env = append(w.env, "SSH_AUTH_SOCK="+socket)
	w.start(w.host(program(t, "ssh-agent"), "-D", "-a", socket)).line()
	w.sh(`ssh-keygen -qt ed25519 -N '' -f ~/key; ssh-add -q ~/key; echo "ada@a.test $(cat ~/key.pub)" > ~/signers
		git config --global gpg.format ssh; git config --global user.signingKey '~/key'
		git config --global commit.gpgsign true; git config --global gpg.ssh.allowedSignersFile ~/signers`)
	commit := func(flags []string, signature string) result {
		t.Helper()
		r := w.run(flags, "-c", `git commit -qm more --allow-empty && ! grep -r PRIVATE "$(dirname "$GIT_CONFIG_SYSTEM")"`)
		if got := w.sh("git log -1 --format=%G?"); got != signature+"\n" {
			t.Errorf("the signature is %q, want %q", got, signature)
		}
		return r.want(0, "")
	}
	commit(withGit, "N").says("commit.gpgsign", "will not be signed", "network.unix_sockets")
	commit(w.gitProfile("git: {config: {commit.gpgSign: false}}"), "N").
		saysNothingButTheGitWarning()
	commit([]string{"-p", "ssh-signing"}, "G").saysNothingButTheGitWarning()
}

func TestGitSignsThroughAGrantedGPGAgent(t *testing.T) {
	w := gitWorld(t)
	program(t, "gpg")
	// Not ~/.gnupg, whose socket is in /run/user on some hosts.
	keys := w.folder("../gnupg")
	check(t, os.Chmod(keys, 0o700))
	w.env = append(w.env, "GNUPGHOME="+keys)
	t.Cleanup(func() { w.sh("gpgconf --kill gpg-agent") })
	socket := strings.TrimSpace(w.sh(`gpg -q --batch --passphrase '' --quick-gen-key ada@a.test ed25519 sign never
		git config --global user.signingKey ada@a.test; git config --global commit.gpgsign yes; gpgconf --list-dirs agent-socket`))
	w.run(withGit, "true").want(0, "").says("will not be signed", "gpg-agent's socket")
	flags := w.gitProfile("filesystem: {read: [%s/pubring.kbx]}\nnetwork: {unix_sockets: [%s]}", keys, socket)
	w.run(flags, "-c", `mkdir -m 700 ~/.gnupg; ln -s `+socket+` ~/.gnupg/S.gpg-agent; cp `+keys+`/pubring.kbx ~/.gnupg
		git commit -qm signed --allow-empty`).want(0, "")
	if got := w.sh("git log -1 --format=%G?"); got != "G\n" {
		t.Errorf("the signature is %q", got)
	}
}
