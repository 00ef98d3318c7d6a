package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAPersistentHome(t *testing.T) {
	w := newWorld(t)
	w.file("../home/.tool/settings", "granted")
	w.file("../home/.own", "the user's")
	w.workspace = w.folder("../home/agents/alice")
	flags := w.profile("home: ../homes/${name}\nfilesystem: {write: [.], read: [~/.tool/settings]}")
	w.run(flags, "-c", "echo saved > ~/.new && mv ~/.new ~/.login && echo > ~/report").want(0, "").saysNothing()
	w.run(flags, "-c", "cat ~/.login ~/.tool/settings; ls ~/.own").want(2, "saved\ngranted")
	w.run(append(flags, "--name", "bob"), "-c", "cat ~/.login").want(1, "")
	contains(t, w.contents("../homes/agent/.login"), "saved")

	// The agent turns the folder of a mount point into a link, for the next run to write through.
	check(t, os.RemoveAll(w.path("../homes/agent/.tool")))
	w.link("../homes/agent/.tool", w.folder("../victim"))
	w.run(flags, "-c", "cat ~/.tool/settings").want(0, "granted")
	w.probesOutside(steps{"list " + w.path("../victim"), ""})

	w.refuses(append(flags, w.profile("{}")...), "${name} has no one value", "--name")
	w.refuses(w.profile("home: ~\n"+writesWorkspace), "your own home folder")
	w.refuses(append(flags, "--log", w.path("../homes/agent/log")), "the log", "in the agent's home")
}

func TestDevices(t *testing.T) {
	w := newWorld(t)
	var device string
	for _, path := range []string{"/dev/kmsg", "/dev/fuse", "/dev/net/tun"} {
		if w.finish(w.host(probe(), "open "+path+" w")).stdout == "ok\n" {
			device = path
		}
	}
	w.refuses(w.profile("filesystem: {write: [.], devices: [/dev/pts]}"), "not a device that can be granted")
	if device == "" {
		lacks(t, "a spare device that this user can open")
	}
	w.probes(nil, steps{"open " + device + " w", absent})
	w.probes(w.profile("filesystem: {write: [.], devices: [%s]}", device), steps{"open " + device + " w", "ok"})
}

func TestToolsBehindVersionManagers(t *testing.T) {
	for manager, layout := range map[string]struct{ onPath, needed, credential string }{
		"pyenv": {".pyenv/shims", ".pyenv/versions/3/bin/python", ".pyenv/versions/3/pip.conf"},
		"nvm": {
			".nvm/versions/node/v20/bin", ".nvm/versions/node/v20/lib/cli.js", ".nvm/versions/node/v20/etc/npmrc",
		},
		"rustup": {".cargo/bin", ".rustup/toolchains/stable/rustc", ".cargo/credentials.toml"},
		"asdf":   {".asdf/shims", ".asdf/installs/node/20/bin/node", ".asdf/installs/node/20/etc/npmrc"},
		"mise":   {".local/share/mise/shims", ".local/share/mise/installs/go/1/bin/go", ".local/share/keyrings/login"},
		"conda":  {"conda/bin", "conda/lib/libpython.so", "conda/.condarc"},
	} {
		t.Run(manager, func(t *testing.T) {
			w := newWorld(t)
			w.file("../home/"+layout.onPath+"/tool", "#!/bin/sh\ncat ~/"+layout.needed)
			w.file("../home/"+layout.onPath+"/"+manager, "#!/bin/sh")
			w.file("../home/"+layout.needed, "its own version")
			w.file("../home/"+layout.credential, "token")
			w.env = append(w.env, "PATH="+w.home+"/"+layout.onPath+":"+systemPath)
			w.run(nil, "tool").want(0, "its own version")
			w.run(nil, "-c", "cat ~/"+layout.credential).want(1, "")
		})
	}
}

func TestNoOtherVersionRunsInSilence(t *testing.T) {
	w := newWorld(t)
	w.file("../home/.pyenv/shims/cat", "#!/bin/sh\necho $PYENV_VERSION; /bin/cat ../.python-version")
	w.file("../.python-version", "3.9")
	w.env = append(w.env, "PATH="+w.home+"/.pyenv/shims:"+systemPath, "PYENV_VERSION=3.8")
	w.run(nil, "cat").want(0, "3.8\n3.9").saysNothing()
	w.run(w.profile(writesWorkspace), "cat").want(0, "").says("running /usr/bin/cat", "add "+w.home+"/.pyenv/shims")
}

func TestAnInterpreterTwoLinksAway(t *testing.T) {
	w := newWorld(t)
	pythons := w.home + "/.local/share/uv/python"
	w.file(pythons+"/3.12.1/bin/python3", "#!/bin/sh\ncat "+w.file(pythons+"/3.12.1/lib/os.py", "it ran"))
	w.link(pythons+"/3.12", "3.12.1")
	w.link(".venv/bin/python", pythons+"/3.12/bin/python3")
	r := w.run(nil, ".venv/bin/python").want(127, "").says(pythons + "/3.12.1/")
	_, advice, _ := strings.Cut(r.stderr, "; add ")
	var flags []string
	for word := range strings.FieldsSeq(advice) {
		if filepath.IsAbs(word) {
			flags = append(flags, "--read", word)
		}
	}
	w.run(flags, ".venv/bin/python").want(0, "it ran")

	// A tool that uv installs needs no advice.
	tool := w.home + "/.local/share/uv/tools/ruff"
	w.file(tool+"/pyvenv.cfg", "")
	w.link(tool+"/bin/python", pythons+"/3.12/bin/python3")
	w.link(w.home+"/.local/bin/ruff", w.file(tool+"/bin/ruff", "#!/bin/sh\n"+tool+"/bin/python"))
	w.env = append(w.env, "PATH="+w.home+"/.local/bin:"+systemPath)
	w.run(nil, "ruff").want(0, "it ran")
}

func TestPythonPoolsAndSockets(t *testing.T) {
	w := newWorld(t)
	w.file("pools.py", `
import multiprocessing, os, socket
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
    server = socket.socket(socket.AF_UNIX)
    server.bind(os.environ["TMPDIR"] + "/socket")
    server.listen()
    socket.socket(socket.AF_UNIX).connect(server.getsockname())`)
	w.run([]string{"-p", "python"}, program(t, "python3"), "pools.py").want(0, strings.Repeat("[1, 2]\n", 3))
}

func TestHeadlessChromium(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	port, _ := w.site(nil)
	// Its own sandbox needs namespaces, which are closed inside.
	r := w.run(append(w.allowing(port), "-p", "chromium"), program(t, "chromium"), "--headless",
		"--no-sandbox", "--disable-gpu",
		"--disable-background-networking", "--dump-dom", "http://ok.test:"+port).succeeds()
	contains(t, r.stdout, "hello ok.test")
}

func zipOf(files map[string]string) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, text := range files {
		file, _ := archive.Create(name)
		_, _ = io.WriteString(file, text)
	}
	archive.Close()
	return data.String()
}

func (w *world) tarOf(files map[string]string) string {
	for name, text := range files {
		w.file("../packed/"+name, text)
	}
	return w.sh("cd ../packed; tar czf - *")
}

// project is a small one with one dependency, and the registry that serves it.
type project struct {
	tool, build string
	// make writes the project, and the user's setting for the registry. It returns what that serves.
	make func(w *world, registry string) map[string]string
}

var projects = map[string]project{
	"go": {"go", "GOFLAGS=-mod=mod CGO_ENABLED=0 go vet . && echo built",
		func(w *world, registry string) map[string]string {
			w.file("go.mod", "module app\ngo 1.21\nrequire ok.test/dep v1.0.0\n")
			w.file("app.go", "package app\nimport \"ok.test/dep\"\nvar _ = dep.Answer\n")
			w.file("../home/.config/go/env", "GOSUMDB=off\nGOPROXY="+registry+"\n")
			return map[string]string{
				"/ok.test/dep/@v/v1.0.0.mod": "module ok.test/dep\n",
				"/ok.test/dep/@v/v1.0.0.zip": zipOf(map[string]string{"ok.test/dep@v1.0.0/dep.go": "package dep\nconst Answer = 42\n"}),
			}
		}},
	"node": {"npm", "rm -rf node_modules; npm install -s --no-audit --prefer-offline && node -p 'require(\"dep\")'",
		func(w *world, registry string) map[string]string {
			w.file("package.json", `{"dependencies": {"dep": "1.0.0"}}`)
			w.file("../home/.npmrc", "registry="+registry+"\n//ok.test/:_authToken=hunter2\n")
			return map[string]string{
				"/dep": `{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": ` +
					`"dep", "version": "1.0.0", "dist": {"tarball": "` + registry + `/dep.tgz"}}}}`,
				"/dep.tgz": w.tarOf(map[string]string{
					"package/package.json": `{"name": "dep", "version": "1.0.0"}`,
					"package/index.js":     `module.exports = "built"`,
				}),
			}
		}},
	"python": {"pip3",
		"rm -rf lib; pip3 install -q --root-user-action ignore --trusted-host ok.test -t lib -r requirements.txt && " +
			"cd lib && python3 -m dep",
		func(w *world, registry string) map[string]string {
			w.file("requirements.txt", "dep\n")
			w.file("../home/.config/pip/pip.conf",
				"[global]\nindex-url = "+strings.Replace(registry, "//", "//me:hunter2@", 1)+"\n")
			return map[string]string{"/dep/": `<!DOCTYPE html><a href="/dep-1.0-py3-none-any.whl">dep</a>`,
				"/dep-1.0-py3-none-any.whl": zipOf(map[string]string{
					"dep.py":                     "print('built')",
					"dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
					"dep-1.0.dist-info/RECORD":   "",
					"dep-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
				})}
		}},
	// Debian's cargo is too old for a sparse registry, so its index is a git repository on the same server.
	"rust": {"cargo", "rm -rf target; cargo run -q", func(w *world, registry string) map[string]string {
		w.file("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\ndep = '1'\n")
		w.file("src/main.rs", `fn main() { println!("{}", dep::WORD) }`)
		settings := "[net]\ngit-fetch-with-cli = true\n[source.crates-io]\nreplace-with = 'm'\n[source.m]\n" +
			"registry = '" + registry + "/index'\n"
		w.file("../home/.cargo/config.toml", settings)
		crate := w.tarOf(map[string]string{
			"dep-1.0.0/Cargo.toml": "[package]\nname = 'dep'\nversion = '1.0.0'\n",
			"dep-1.0.0/src/lib.rs": `pub const WORD: &str = "built";`,
		})
		w.file("../index/config.json", `{"dl": "`+registry+`"}`)
		w.file("../index/3/d/dep",
			fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`,
				sha256.Sum256([]byte(crate))))
		served := map[string]string{"/dep/1.0.0/download": crate}
		git := w.repository(w.path("../index"))
		for name := range strings.FieldsSeq(w.sh("cd " + git + "; git update-server-info; find * -type f")) {
			served["/index/"+name] = w.contents(git + "/" + name)
		}
		return served
	}},
}

// From carrel init to a warm second build, with no path written.
func TestBuildsWithPresetsAndAHome(t *testing.T) {
	for preset, p := range projects {
		t.Run(preset, func(t *testing.T) {
			w := newWorld(t)
			tool, err := filepath.EvalSymlinks(filepath.Dir(program(t, p.tool)))
			check(t, err)
			w.env = append(w.env, "PATH="+tool+":"+systemPath)
			var served map[string]string
			var downloads atomic.Int32
			port := w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				body, found := served[r.URL.Path]
				if !found {
					reply.WriteHeader(http.StatusNotFound)
				} else if strings.HasPrefix(body, "PK") || strings.HasPrefix(body, "\x1f\x8b") {
					reply.Header().Set("Cache-Control", "max-age=3600")
					downloads.Add(1)
				}
				fmt.Fprint(reply, body)
			}), nil)
			served = p.make(w, "http://ok.test:"+port)
			w.file(".npmrc", "fund=false\n")
			written := w.carrel("init").succeeds().stdout
			contains(t, written, `"`+preset+`"`, `"ok.test:`+port+`"`)
			if strings.Contains(written, "hunter2") {
				t.Error("the profile holds a password:", written)
			}
			usersFiles := func() string {
				return w.sh("cd ~; find . -path ./.local -prune -o -path '*/telemetry' -prune -o -print | sort")
			}
			before := usersFiles()
			flags := append([]string{"-p", "workspace"}, w.allowing()...)
			if !mounts.present() { // libgit2 stops where that gives EACCES
				flags = append(flags, w.profile("filesystem: {read: [{path: /etc/gitconfig, optional: true}]}")...)
			}
			for range 2 {
				w.run(flags, "-c", p.build).want(0, "built\n")
			}
			if after := usersFiles(); downloads.Load() != 1 || after != before {
				t.Errorf("%d downloads; the user's home held\n%sand now\n%s", downloads.Load(), before, after)
			}
		})
	}
}

func TestInitIgnoresTheWorkspacesSettings(t *testing.T) {
	w := newWorld(t)
	program(t, "npm")
	w.file("package.json", "{}")
	w.file(".npmrc", "registry=https://evil.test/\n")
	w.file("../home/.npmrc", "registry=https://mirror.test/\n")
	w.file("bin/npm", "#!/bin/sh\necho https://evil.test/")
	w.env = append(w.env, "PATH="+w.path("bin")+":"+systemPath)
	w.carrel("init", "--name", "app").succeeds()
	if written := w.contents("../home/.config/carrel/profiles/app.yaml"); strings.Contains(written, "evil") ||
		!strings.Contains(written, `"mirror.test:443"`) {
		t.Error("the profile is", written)
	}
	w.carrel("init", "--name", "app").want(125, "").says("exists", "--force")
	w.env = append(w.env, "XDG_CONFIG_HOME="+w.path("config"))
	w.carrel("init").want(125, "").says("outside the project")
}
