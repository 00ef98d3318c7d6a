package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

const overlaysCache = "filesystem: {write: [.], overlay: [../cache]}"

// snapshot lists a folder of the host's with all that a write could change.
func (w *world) snapshot(folder string) string {
	return w.sh("cd " + folder + "; find . -printf '%p %m %s %T@ %C@\\n' | sort")
}

func TestAnOverlayKeepsWritesFromTheHostAndFromOtherAgents(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	kept, changed, removed := w.file("../cache/kept", "warm"), w.file("../cache/deep/changed", "warm"), w.file("../cache/deep/removed", "warm")
	added, flags, before := w.path("../cache/deep/added"), w.profile(overlaysCache), w.snapshot("../cache")

	first := w.startProbe(flags, "write "+changed, "write "+added, "remove "+removed, "chmod "+kept+" 0600", "wait", "read "+changed, "read "+kept, "read "+removed).
		expect("ok", "ok", "ok", "ok", "waiting")
	untouched := steps{"read " + changed, "warm", "read " + removed, "warm", "read " + added, "ENOENT"}
	w.probes(flags, untouched)
	first.proceed().expect("written", "warm", "ENOENT").end().succeeds().saysNothing()
	w.probes(flags, untouched)

	// A descriptor is no way around it.
	w.finish(w.shell(flags, "inside sh -c 'echo poison >/proc/self/fd/0; chmod 0 /proc/self/fd/0' <"+kept))
	if after := w.snapshot("../cache"); after != before {
		t.Errorf("the host's folder held\n%sand now\n%s", before, after)
	}
	w.probes([]string{"--write", w.path("../cache"), "--write", "."}, steps{"write " + changed, "ok"})
	w.probesOutside(steps{"read " + changed, "written"})
}

func TestRulesBeneathAnOverlayHold(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	for _, name := range []string{"a/token", "a/fixed", "closed/key", "closed/open/file", "out/file", "out/inner/file", "pointed"} {
		w.file("cache/"+name, "host's")
	}
	w.link("cache/link", "pointed")
	w.unixGreeter(w.path("cache/socket"), "reached")
	flags := w.profile(`
filesystem:
  write: [., cache/out]
  overlay: [cache, cache/out/inner, cache/closed/open]
  deny_read: [cache/a/token, cache/closed, cache/link]
  deny_write: [cache/a/fixed]
network: {unix_sockets: [cache/socket]}`)
	w.probes(flags, steps{
		"read cache/a/token", denied, "remove cache/a/token", "EBUSY", "rename cache/a cache/b", "EXDEV", "read cache/link", denied, "remove cache/link", "EBUSY",
		"read cache/closed/key", "ENOENT", "write cache/closed/open/file", "ok", "write cache/a/fixed", "EROFS", "write cache/a/new", "ok",
		"write cache/out/file", "ok", "write cache/out/inner/file", "ok", "dial unix cache/socket", "reached", "rename cache moved", "EBUSY",
	})
	w.probesOutside(steps{"read cache/out/file", "written", "read cache/out/inner/file", "host's", "read cache/closed/open/file", "host's", "stat cache/a/new", "ENOENT"})

	running := w.startProbe(flags, "wait", "read cache/a/token").expect("waiting")
	check(t, os.Rename(w.file("cache/a/next", "a new token"), w.path("cache/a/token")))
	running.proceed().expect(denied)

	w.refuses(w.profile("filesystem: {write: [.], overlay: [cache], deny_read: [cache/later]}"), "cache/later does not exist", "create it first")
}

func TestAnOverlayCannotBeRedirected(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	secret := w.file("../secrets/key", "secret")
	w.link("planted", filepath.Dir(secret))
	w.refuses(w.profile("filesystem: {write: [.], overlay: [planted]}"), "could have planted the symlink "+w.path("planted"))

	w.link("deep/cache/link", secret)
	w.probes(w.profile("filesystem: {write: [.], overlay: [deep/cache]}"), steps{"read deep/cache/link", "ENOENT", "rename deep other", "EBUSY"})

	// These mean something in the options of a mount.
	odd := w.file(`../a,upperdir=b:c\d/file`, "odd")
	w.probes(w.profile("filesystem: {write: [.], overlay: ['%s']}", filepath.Dir(odd)), steps{"read " + odd, "odd", "write " + odd, "ok"})
}

func TestOverlaysThatCannotBeHad(t *testing.T) {
	w := newWorld(t)
	file := w.file("../cache/mounted/file", "")
	w.refuses(w.profile("filesystem: {write: [.], overlay: [%s]}", file), "cannot be overlaid; name a folder")
	flags := w.profile(overlaysCache)
	w.refuses(append(flags, "--backend", "seatbelt", "--dry-run"), "the seatbelt backend cannot overlay")
	if !mounts.present() {
		w.refuses(flags, "filesystem.overlay", "backend cannot overlay", "grant it for reading")
		return
	}
	withMount := []string{"--unshare-user", "--dev-bind", "/", "/", "--tmpfs", filepath.Dir(file)}
	w.finish(w.host(program(t, "bwrap"), append(withMount, w.command(flags, "true").Args...)...)).want(125, "").says("cannot overlay "+w.path("../cache"), "a mount beneath it")

	if os.Getuid() == 0 {
		check(t, unix.Chown(w.path("../cache"), ordinaryUser, ordinaryUser))
		check(t, unix.Chown(file, ordinaryUser, ordinaryUser))
		w.probes(flags, steps{"open " + file + " r", "ok", "write " + file, "EACCES"}).says("belongs to another user")
	}
}

func TestReportsOfAnOverlay(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	file, flags := w.file("../cache/file", ""), w.profile(overlaysCache)
	explained := w.carrel("explain", flags[0], flags[1], "write", file).succeeds()
	contains(t, explained.stdout, "filesystem.overlay", "the host does not get it")
	contains(t, w.run(append(flags, "--dry-run"), "true").succeeds().stdout, "overlay   "+w.path("../cache"))
	w.run(append(flags, "--trace"), probe(), "write "+file).want(0, "ok\n").saysNothing()
}

// One trusted run fills the caches. Two agents then build from them at once, with no network, and one wrecks its copy.
func TestWarmCachesInOverlays(t *testing.T) {
	for preset, cache := range map[string]struct{ variables, wreck string }{
		"go":   {"GOCACHE: %[1]s/build, GOMODCACHE: %[1]s/mod", "go clean -cache -modcache"},
		"node": {"npm_config_cache: %s", "npm cache clean -s --force"},
	} {
		t.Run(preset, func(t *testing.T) {
			w, p := newWorld(t), projects[preset]
			if w.needs(mounts); !tmpfsHasAttributes() {
				lacks(t, "overlays in which a folder can be removed")
			}
			tool, err := filepath.EvalSymlinks(filepath.Dir(program(t, p.tool)))
			check(t, err)
			w.env = append(w.env, "PATH="+tool+":"+systemPath)
			var served map[string]string
			var requests atomic.Int32
			port := w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				if _, found := served[r.URL.Path]; !found {
					reply.WriteHeader(http.StatusNotFound)
				}
				fmt.Fprint(reply, served[r.URL.Path])
			}), nil)
			registry, folder := "http://ok.test:"+port, w.folder("../cache")
			served = p.make(w, registry)
			profile := func(files string) []string {
				return w.profile("filesystem: {toolchains: true, %s}\nenv: {set: {%s, GOSUMDB: 'off', GOPROXY: '%s', npm_config_registry: '%[3]s', npm_config_update_notifier: 'false'}}",
					files, fmt.Sprintf(cache.variables, folder), registry)
			}
			w.run(append(profile("write: [., ../cache]"), w.allowing(port)...), "-c", p.build).want(0, "built\n")
			before, asked := w.snapshot(folder), requests.Load()

			// The workspace is overlaid too, so that the two can share it.
			agent := profile("overlay: [., ../cache]")
			// With -x, go names each compiler that it has to run.
			warm := strings.NewReplacer("--prefer-offline", "--offline", "go vet .", "go vet -x . 2>/tmp/steps && ! grep -E '/(compile|vet) ' /tmp/steps").Replace(p.build)
			wrecker := w.start(w.command(agent, "-c", warm+" && "+cache.wreck+" && ! grep -rqs --exclude-dir _logs -e Answer -e dep.tgz ../cache && echo wrecked && read done"))
			other := w.start(w.command(agent, "-c", "read go; "+warm))
			wrecker.expect("built", "wrecked")
			other.send("\n").end().want(0, "built\n")
			wrecker.send("\n").end().succeeds()
			if after := w.snapshot(folder); after != before || asked == 0 || requests.Load() != asked {
				t.Errorf("%d requests, and then %d; the host's cache held\n%sand now\n%s", asked, requests.Load(), clip(before), clip(after))
			}
		})
	}
}

func TestAnOverlaysLayerIsBoundedAsAPrivateFolder(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("../cache/large", strings.Repeat("x", 2<<20))
	const fill = "cp ../cache/large ../cache/copy"
	w.run(w.profile(overlaysCache+"\nlimits: {tmp: 8MiB}"), "-c", fill).want(0, "")
	w.run(w.profile(overlaysCache+"\nlimits: {tmp: 1MiB}"), "-c", fill).want(1, "").says("No space left on device")
}

// tmpfsHasAttributes is true from Linux 6.6. Without them, an overlay cannot hide a folder's old contents.
func tmpfsHasAttributes() bool {
	_, err := unix.Getxattr("/dev/shm", "user.absent", nil)
	return errors.Is(err, unix.ENODATA)
}

func TestAFolderOfAnOverlayCanBeMadeAnew(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.file("../cache/folder/old", "")
	r := w.run(w.profile(overlaysCache), "-c", "cd ../cache; rm -r folder && mkdir folder && touch folder/new && ls folder")
	if tmpfsHasAttributes() {
		r.want(0, "new\n")
	} else {
		r.want(1, "").says("Input/output error")
	}
}

func TestAnOverlayOnAnOverlay(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	file := w.file("file", "host's")
	var filesystem unix.Statfs_t
	if check(t, unix.Statfs(file, &filesystem)); filesystem.Type == unix.OVERLAYFS_SUPER_MAGIC {
		lacks(t, "a folder for tests that is not on an overlay")
	}
	profile := w.file("../layers.yaml", nests+"filesystem: {overlay: [.], read: [../layers.yaml, '"+carrel()+"']}")
	flags := []string{"-p", profile}
	w.run(flags, append(inner(flags...), probe(), "read file", "write file")...).want(0, "host's\nok\n")
	w.run(flags, slices.Concat(inner(flags...), inner(flags...), []string{"true"})...).want(125, "").says("two overlays already")
}
