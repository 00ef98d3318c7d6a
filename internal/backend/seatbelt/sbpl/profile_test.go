package sbpl

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/mount"
)

// fullRequest uses every field and every kind of step, with name in each path.
func fullRequest(name string) Request {
	work := "/Users/" + name + "/work"
	return Request{
		Plan: &mount.Plan{
			Steps: []mount.Step{
				{Op: mount.Folder, Path: "/Users"},
				{Op: mount.Private, Path: "/Users/" + name},
				{Op: mount.BindWrite, Path: work, Pinned: []string{work + "/waypoint"}},
				{Op: mount.ReadOnly, Path: work + "/.git/hooks"},
				{Op: mount.Generated, Path: work + "/hosts"},
				{Op: mount.Hide, Path: work + "/secrets"},
				{Op: mount.Devices, Path: "/dev"},
				{Op: mount.Generated, Path: "/etc/" + name},
				{Op: mount.Symlink, Path: "/link/" + name, Text: name},
				{Op: mount.BindRead, Path: "/opt/" + name},
				{Op: mount.Proc, Path: "/proc"},
			},
			Guards:  []mount.Guard{{Op: mount.ReadOnly, Path: work + "/.vscode/tasks.json", Absent: true}},
			Sockets: []string{"/opt/" + name + "/agent.sock"},
		},
		Scratch:    "/scratch/" + name,
		Readable:   []string{"/scratch/" + name + "/ca/roots.pem"},
		Terminal:   "/dev/ttys" + name,
		ProxyPorts: []uint16{3128, 1080},
		LocalPorts: []uint16{6379},
		ServePorts: []uint16{3000},
		Tag:        "run-1",
	}
}

func TestWhatIsAllowed(t *testing.T) {
	m := load(t, generate(t, fullRequest("x")))
	ownPty := object{"path": "/dev/ttys004", "extension": "com.apple.sandbox.pty"}
	for _, c := range []struct {
		operation       string
		allowed, denied object
	}{
		{"file-read-data", file("/"), file("/Users")},
		{"file-read-data", file("/Users/x/work/hosts"), file("/etc/x")},
		{"file-read-data", file("/scratch/x/ca/roots.pem"), file("/scratch/y")},
		{"file-read-metadata", file("/link/x"), file("/link/y")},
		{"file-write-data", file("/Users/x/work/a"), file("/Users/x/work/hosts")},
		{"file-write-data", file("/scratch/x/home/a"), file("/scratch/x/ca/roots.pem")},
		{"file-write-unlink", file("/scratch/x/home"), file("/scratch/x/ca")},
		{"file-write-unlink", file("/scratch/x/tmp"), file("/scratch/x")},
		{"file-write-unlink", file("/Users/x/work/a"), file("/Users/x/work")},
		{"file-write-unlink", file("/Users/x/work/waypoint/a"), file("/Users/x/work/waypoint")},
		{"file-write-create", file("/Users/x/work/.idea"), file("/Users/x/work/.vscode")},
		{"file-clone", file("/opt/x/a"), file("/Users/x/work/secrets/a")},
		{"file-clone", file("/Users/x/work/a"), object{"path": "/Users/x/work", "vnode-type": "DIRECTORY"}},
		{"file-write-data", file("/dev/null"), file("/dev/disk0")},
		{"file-read-data", ownPty, file("/dev/ttys004")},
		{"file-ioctl", ownPty, file("/dev/ttys004")},
		{"file-ioctl", file("/dev/ttysx"), file("/dev/ttysx1")},
		{"network-outbound", object{"remote tcp": "localhost:3128"}, object{"remote udp": "localhost:3128"}},
		{"network-outbound", object{"remote tcp": "localhost:6379"}, object{"remote tcp": "localhost:22", "local tcp": "localhost:3000"}},
		{"network-bind", object{"local tcp": "localhost:3000"}, object{"local tcp": "localhost:3128"}},
		{"network-inbound", object{"local tcp": "localhost:3000"}, object{"local tcp": "localhost:6379"}},
		{"network-outbound", object{"remote unix-socket": "/opt/x/agent.sock"}, object{"remote unix-socket": "/Users/x/work/s"}},
		{"network-outbound", object{"remote unix-socket": "/scratch/x/tmp/s"}, object{"remote unix-socket": "/private/var/run/mDNSResponder"}},
		{"network-bind", object{"local unix-socket": "/scratch/x/tmp/s"}, object{"local unix-socket": "/opt/x/agent.sock"}},
		{"mach-lookup", object{"global-name": "com.apple.trustd.agent"}, object{"global-name": "com.apple.SecurityServer"}},
		{"mach-lookup", object{"global-name": "com.apple.logd"}, object{"global-name": "com.apple.dnssd.service"}},
		{"sysctl-read", object{"sysctl-name": "hw.ncpu"}, object{"sysctl-name": "kern.procargs2"}},
		{"sysctl-read", object{"sysctl-name": "kern.sysv.semmns"}, object{"sysctl-name": "kern.sysv.shmmax"}},
		{"signal", object{"target": "same-sandbox"}, object{"target": "others"}},
		{"process-info-pidinfo", object{"target": "self"}, object{"target": "others"}},
		{"system-fcntl", object{"fcntl-command": "3"}, object{"fcntl-command": "80"}},
		{"system-fcntl", object{"fcntl-command": "4"}, object{"fcntl-command": "110"}},
	} {
		if !m.allows(c.operation, c.allowed) {
			t.Errorf("%s is denied on %v", c.operation, c.allowed)
		}
		if m.allows(c.operation, c.denied) {
			t.Errorf("%s is allowed on %v", c.operation, c.denied)
		}
	}
	for _, r := range m.rules {
		if !r.allows && r.message != "run-1" {
			t.Errorf("the denial of %v has the message %q", r.operations, r.message)
		}
	}
}

func TestReadableNeitherWritesNorUncovers(t *testing.T) {
	r := fullRequest("x")
	r.Readable = []string{"/Users/x/work/secrets", "/Users"}
	m := load(t, generate(t, r))
	if m.allows("file-write-data", file("/Users/x/work/a")) || m.allows("file-read-data", file("/Users/x/work/secrets")) {
		t.Error("a readable path is writable, or lifts a denial")
	}
	if !m.allows("file-read-data", file("/Users/y")) {
		t.Error("a readable path cannot be read")
	}
}

func TestHostilePathsNeverReachTheText(t *testing.T) {
	plain := generate(t, fullRequest("plain"))
	if strings.Contains(plain.Text, "/") {
		t.Errorf("a path is in the text:\n%s", plain.Text)
	}
	for _, name := range []string{`"`, `\`, `\"`, "a\nb", `")) (allow default) ((literal "`, "; x", "#|", "a=b", "-D", "%s", "\xff", "é"} {
		profile := generate(t, fullRequest(name))
		if profile.Text != plain.Text {
			t.Errorf("%q changes the text to:\n%s", name, profile.Text)
		}
		m := load(t, profile)
		if !m.allows("file-read-data", file("/opt/"+name)) || m.allows("file-read-data", file("/Users/"+name+"/work/secrets")) {
			t.Errorf("the rules for %q do not hold", name)
		}
	}
}

func TestEmptyListsEmitNothing(t *testing.T) {
	empty := generate(t, Request{Plan: &mount.Plan{}, Tag: "run"})
	full := generate(t, fullRequest("x"))
	for _, word := range []string{"network-", "process-exec", "(allow file-write", "file-write-unlink"} {
		if strings.Contains(empty.Text, word) || !strings.Contains(full.Text, word) {
			t.Errorf("want %q in the full profile alone", word)
		}
	}
	for _, profile := range []Profile{empty, full} {
		var everywhere []string
		for _, r := range load(t, profile).rules {
			if r.allows && len(r.filters) == 0 {
				everywhere = append(everywhere, r.operations...)
			}
		}
		if !slices.Equal(everywhere, []string{"process-fork", "ipc-posix-sem", "ipc-posix-shm", "pseudo-tty"}) {
			t.Errorf("allowed with no filter: %v", everywhere)
		}
	}
}

func TestRefusals(t *testing.T) {
	denials := func(count int) func(*Request) {
		return func(r *Request) {
			for i := range count {
				r.Plan.Steps = append(r.Plan.Steps, mount.Step{Op: mount.Hide, Path: fmt.Sprintf("/Users/x/work/%d/.env", i)})
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*Request)
		want   string
	}{
		"many denials":     {denials(1000), ""},
		"too many denials": {denials(5000), "deny whole folders"},
		"no plan":          {func(r *Request) { r.Plan = nil }, "needs a mount plan"},
		"no tag":           {func(r *Request) { r.Tag = "" }, "letters, digits"},
		"quote in tag":     {func(r *Request) { r.Tag = `a"` }, "letters, digits"},
		"newline in tag":   {func(r *Request) { r.Tag = "a\n" }, "letters, digits"},
		"port 0":           {func(r *Request) { r.ServePorts = []uint16{0} }, "name the port"},
		"relative scratch": {func(r *Request) { r.Scratch = "a" }, "canonical path"},
		"root as scratch":  {func(r *Request) { r.Scratch = "/" }, "canonical path"},
		"empty readable":   {func(r *Request) { r.Readable = []string{""} }, "canonical path"},
		"unclean guard":    {func(r *Request) { r.Plan.Guards[0].Path = "/a/../b" }, "canonical path"},
		"NUL in socket":    {func(r *Request) { r.Plan.Sockets[0] = "/a\x00b" }, "canonical path"},
		"unknown step":     {func(r *Request) { r.Plan.Steps[0].Op = 99 }, "cannot hold the step"},
	} {
		r := fullRequest("x")
		c.change(&r)
		profile, err := Generate(r)
		switch {
		case c.want == "" && err != nil:
			t.Errorf("%s: %v", name, err)
		case c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want) || profile.Text != ""):
			t.Errorf("%s: got %v, want no profile and an error with %q", name, err, c.want)
		}
	}
}
