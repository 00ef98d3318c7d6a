package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

// An abstract socket has no mode, so any user can connect to one, and take any name.
const (
	askToDescribe = `
import socket, sys
line = socket.socket(socket.AF_UNIX)
line.connect('\0' + sys.argv[1])
try:
    line.sendall(b'{"Verb": "describe", "Expires": "2999-01-01T00:00:00Z"}\n')
    print('answered' if line.recv(1) else 'closed')
except ConnectionError:
    print('closed')
`
	poseAsARun = `
import socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind('\0' + sys.argv[1])
server.listen()
print('up', flush=True)
print('asked' if server.accept()[0].recv(1) else 'left alone')
`
)

func TestTheControlSocketIsOneUsers(t *testing.T) {
	w := newWorld(t)
	if os.Geteuid() != 0 || stage != stageIsolated {
		lacks(t, "root, to act as two users")
	}
	const root, nobody = 0, 65534
	python := func(uid uint32, script, socket string) *running {
		cmd := w.host(program(t, "python3"), "-c", script, socket)
		cmd.Dir = "/"
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		return w.start(cmd)
	}
	s := w.stay()
	socket := fmt.Sprintf("carrel/0/%s-%s", s.id, s.name)
	python(nobody, askToDescribe, socket).end().want(0, "closed\n")
	python(root, askToDescribe, socket).end().want(0, "answered\n")

	for uid, want := range map[uint32]string{nobody: "left alone", root: "asked"} {
		name := newName()
		impostor := python(uid, poseAsARun, "carrel/0/000000000000-"+name).expect("up")
		w.carrel("exec", name, "true").want(125, "")
		impostor.expect(want).end()
	}
}
