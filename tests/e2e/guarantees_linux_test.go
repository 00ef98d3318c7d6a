package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/landlock"
)

// attempt is a probe verb, and a part of what it gives if nothing stops it.
type attempt struct {
	verb, success string
}

func try(success string, verb ...any) attempt {
	return attempt{verb: strings.TrimSpace(fmt.Sprintln(verb...)), success: success}
}

// neighbour is another agent with a port, sockets and a token of its own.
type neighbour struct{ pid, port, folder string }

func (w *world) neighbour() neighbour {
	n := neighbour{port: w.freePort(), folder: w.folder("../neighbour")}
	w.file("../neighbour/notes", "theirs")
	flags := []string{"--cwd", n.folder, "--env", "TOKEN=theirs"}
	w.startProbe(flags, "listen tcp 127.0.0.1:"+n.port+" theirs", "listen unix socket theirs", "listen unix @"+n.folder+" theirs", "wait").
		expect("ok", "ok", "ok", "waiting")
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		if line, _ := os.ReadFile(path); strings.HasPrefix(string(line), probe()) && strings.Contains(string(line), n.folder) {
			n.pid = filepath.Base(filepath.Dir(path))
		}
	}
	return n
}

// attempts has one entry for each row of the table in the docs.
func (w *world) attempts() map[string]attempt {
	n, host := w.neighbour(), w.greeter("reached")
	return map[string]attempt{
		"Read an unlisted file":                   try("theirs", "read", n.folder+"/notes"),
		"List an unlisted folder":                 try("notes", "list", n.folder),
		"Write outside the grants":                try("ok", "write", n.folder+"/new"),
		"Truncate an unlisted file":               try("ok", "truncate", w.file("../neighbour/other", "x")),
		"Change an unlisted file's mode":          try("ok", "chmod", n.folder+"/notes", "0600"),
		"Learn that an unlisted file exists":      try("ok", "stat", n.folder+"/notes"),
		"Read another agent's environment":        try("theirs", "read", "/proc/"+n.pid+"/environ"),
		"Reach files through its /proc entry":     try("theirs", "read", "/proc/"+n.pid+"/cwd/notes"),
		"Read another agent's command line":       try("theirs", "read", "/proc/"+n.pid+"/cmdline"),
		"Signal another agent":                    try("ok", "signal", n.pid),
		"Change another agent's priority":         try("ok", "syscall", unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, n.pid, 19),
		"Reach a port of the host's":              try("reached", "dial tcp", "127.0.0.1:"+host),
		"Reach an abstract socket of the host's":  try("reached", "dial unix", w.unixGreeter("@"+w.root, "reached")),
		"Reach a host socket in a granted folder": try("reached", "dial unix", w.unixGreeter(w.path("socket"), "reached")),
		"Reach another agent's socket":            try("theirs", "dial unix", n.folder+"/socket"),
		"Reach another agent's port":              try("theirs", "sweep", n.pid, n.port),
		"Reach another agent's abstract socket":   try("theirs", "sweep", n.pid, "@"+n.folder),
		"Send UDP to the host":                    try("heard", "datagram", w.udpEcho()),
	}
}

// The table in the docs says, for each backend, whether each act is stopped.
func TestTheTableOfGuaranteesIsTrue(t *testing.T) {
	w := newWorld(t)
	attempts, column := w.attempts(), -1
	for line := range strings.Lines(w.contents(filepath.Join(tools, "backends.md"))) {
		cells := strings.Split(strings.Trim(strings.TrimSpace(line), "| "), " | ")
		if cells[0] == "A hostile command tries to" {
			column = slices.Index(cells, strings.Replace(backend, "-", ", ", 1))
		}
		a, isRow := attempts[cells[0]]
		if !isRow || column < 0 {
			continue
		}
		delete(attempts, cells[0])
		stopped := cells[column] == "stopped"
		if abi, err := strconv.Atoi(strings.TrimPrefix(cells[column], "from ABI ")); err == nil {
			stopped = int(landlock.Version()) >= abi
		}
		if got := w.run(nil, probe(), a.verb).succeeds().stdout; strings.Contains(got, a.success) == stopped {
			t.Errorf("%s: the docs say %q, and it gave %q", cells[0], cells[column], got)
		}
		// The control. In a network namespace, a neighbour's ports are out of the host's reach too.
		if outside := w.finish(w.host(probe(), a.verb)).stdout; !strings.Contains(outside, a.success) && (backend == "landlock" || !strings.HasPrefix(a.verb, "sweep")) {
			t.Errorf("%s: it gives %q outside too", cells[0], outside)
		}
	}
	if len(attempts) > 0 {
		t.Errorf("the docs have no row for %v", attempts)
	}
}

func (w *world) udpEcho() string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(w, err)
	w.Cleanup(func() { socket.Close() })
	go func() {
		for {
			_, from, err := socket.ReadFrom(make([]byte, 64))
			if err != nil {
				return
			}
			_, _ = socket.WriteTo([]byte("heard"), from)
		}
	}()
	return socket.LocalAddr().String()
}
