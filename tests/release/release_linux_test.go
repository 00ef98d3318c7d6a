// Package release tests what scripts/release and go install make, away from the checkout.
package release

import (
	"debug/elf"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/cli"
)

// sh runs a script in a folder, and returns what it prints.
func sh(t *testing.T, folder, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	cmd.Env = append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s%s", script, err, output, &stderr)
	}
	return string(output)
}

// repository commits the files as they are now, with a tag.
func repository(t *testing.T) string {
	folder := t.TempDir()
	sh(t, "../..", `tar -c --exclude=.git --exclude=node_modules --exclude=./bin --exclude=./dist . | `+
		`tar -x --no-same-owner -C "$1"`, folder)
	sh(t, folder, `git init -q; git add -A; git -c user.name=test -c user.email=test@carrel.test commit -qm test; `+
		`git tag v1.2.3-rc.1`)
	return folder
}

func doesItsJob(t *testing.T, carrel, version string) {
	t.Helper()
	got := sh(t, t.TempDir(), `
		mkdir own other; echo secret >other/notes; cd own
		"$1" --version
		"$1" run -c 'echo made >file; cat ../other/notes 2>/dev/null || echo hidden'
		"$1" run --read ../other cat file ../other/notes`, carrel)
	if want := "carrel version " + version + "\nhidden\nmade\nsecret\n"; got != want {
		t.Errorf("%s printed %q, want %q", carrel, got, want)
	}
}

// theSDKsDoTheirJob installs each package, and runs its README's first example with no other carrel in reach.
func theSDKsDoTheirJob(t *testing.T, dist string) {
	t.Helper()
	const prelude = "unset CARREL_BINARY; PATH=/usr/bin:/bin; example() { awk '/^```/ { n++; next } n == 1' \"$@\"; }\n"
	const python = `python3 -m pip install -q --no-index --target site "$1"/carrel-1.2.3rc1-*.whl
		export PYTHONPATH=$PWD/site; example site/*.dist-info/METADATA | python3; site/bin/carrel --version`
	const node = `echo {} >package.json; npm install --offline --silent --no-audit --no-fund "$1"/*.tgz
		example node_modules/@carrel-sandbox/carrel/README.md >main.mjs; node main.mjs; node_modules/.bin/carrel --version
		node --input-type=module -e 'import { SandboxManager } from "@carrel-sandbox/carrel/srt"'`
	for _, script := range []string{python, node} {
		if got := sh(t, t.TempDir(), prelude+script, dist); got != "0 hello\ncarrel version v1.2.3-rc.1\n" {
			t.Errorf("%s printed %q", script, got)
		}
	}
}

func TestARelease(t *testing.T) {
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		t.Skip("this host lacks dpkg-deb")
	}
	first, second, unpacked := repository(t), t.TempDir(), t.TempDir()
	target, name := "linux/"+runtime.GOARCH, "carrel_1.2.3-rc.1_linux_"+runtime.GOARCH
	// Each clone borrows the checkout's compiler, to save installing it.
	const release = `ln -s "$2" sdk/typescript/node_modules; echo node_modules >>.git/info/exclude; scripts/release "$1"`
	modules := strings.TrimSpace(sh(t, "../../sdk/typescript/node_modules", "pwd -P"))
	sums := sh(t, first, release, target, modules)
	again := sh(t, second, `umask 077; git clone -q "file://$3" .; export TZ=Asia/Tokyo GOAMD64=v3; `+release,
		target, modules, first)
	if sums != again || strings.Count(sums, "\n") != 4 {
		t.Errorf("one build gave\n%sand the other\n%s", sums, again)
	}

	sh(t, first+"/dist", `sha256sum -c SHA256SUMS; tar -xf ./*.tar.gz -C "$1"; dpkg-deb -x ./*.deb "$1"`, unpacked)
	if got := sh(t, first+"/dist", `dpkg-deb -f ./*.deb Version`); got != "1.2.3~rc.1\n" {
		t.Errorf("the package's version is %q", got)
	}
	doesItsJob(t, filepath.Join(unpacked, name, "carrel"), "v1.2.3-rc.1")
	doesItsJob(t, unpacked+"/usr/bin/carrel", "v1.2.3-rc.1")
	theSDKsDoTheirJob(t, first+"/dist")
	binary, err := elf.Open(unpacked + "/usr/bin/carrel")
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}

	manual := strings.ReplaceAll(sh(t, unpacked, `gzip -dc usr/share/man/man1/carrel.1.gz`), `\-`, "-")
	for _, command := range cli.Definitions().VisibleCommands() {
		_, section, found := strings.Cut(manual, ".SS carrel "+command.Name+"\n")
		section, _, _ = strings.Cut(section, ".SS")
		for _, flag := range command.VisibleFlags() {
			found = found && strings.Contains(section, "-"+flag.Names()[0])
		}
		if !found {
			t.Errorf("the manual page lacks %s, or one of its flags: %s", command.Name, section)
		}
	}
	const complete = `. usr/share/bash-completion/completions/carrel; COMP_WORDS=(carrel doct) COMP_CWORD=1; ` +
		`_carrel; echo "${COMPREPLY[@]}"`
	if got := sh(t, unpacked, `PATH=$PWD/usr/bin:$PATH bash -c "$1"`, complete); got != "doctor\n" {
		t.Errorf("bash completes to %q", got)
	}

	// The first flag is Go's default, which GOFLAGS can change. With the rest, the build is in its cache.
	const install = `CGO_ENABLED=0 GOBIN=$1 go install -buildvcs=auto -trimpath -tags ` +
		`urfave_cli_no_docs,urfave_cli_no_suggest .`
	sh(t, second, install, unpacked)
	doesItsJob(t, unpacked+"/carrel", "v1.2.3-rc.1")
	sh(t, second, "echo >>README.md; "+install, unpacked)
	doesItsJob(t, unpacked+"/carrel", "v1.2.3-rc.1+dirty")
}
