package sdk

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// prepare makes the folder in $1 that bothSDKs expects.
const prepare = `mkdir "$1/work" && echo hidden >"$1/secret"`

// bothSDKs uses a sandbox in top/work, which is on the launcher's side.
func bothSDKs(t *testing.T, top string, launcher ...string) {
	t.Helper()
	compileTypeScript(t)
	args := append([]string{top + "/work"}, launcher...)
	python := slices.Concat([]string{"python3", "-m", "tests.remote"}, args)
	if got := run(t, "python", python...); got != "True 1 time\n" {
		t.Errorf("Python printed %q", got)
	}
	node := slices.Concat([]string{"node", "build/test/remote.js"}, args)
	if got := run(t, "typescript", node...); got != "true 1 time\n" {
		t.Errorf("TypeScript printed %q", got)
	}
}

// serve runs a daemon until the test ends, and reports whether it became ready.
func serve(t *testing.T, isReady func() bool, args ...string) bool {
	t.Helper()
	var log bytes.Buffer
	daemon := exec.Command(args[0], args[1:]...)
	daemon.Stderr = &log
	daemon.WaitDelay = time.Second
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = daemon.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = daemon.Process.Signal(syscall.SIGTERM)
		<-exited
	})
	for !isReady() {
		select {
		case <-exited:
			t.Log(&log)
			return false
		case <-time.After(50 * time.Millisecond):
		}
	}
	return true
}

func TestThroughSSH(t *testing.T) {
	t.Parallel()
	if _, err := user.LookupId(strconv.Itoa(os.Getuid())); err != nil {
		t.Skip("this host lacks an account for this user")
	}
	if os.Getuid() == 0 {
		run(t, ".", "mkdir", "-p", "/run/sshd")
	}
	top := t.TempDir()
	run(t, top, "sh", "-c", prepare+` && for key in host user; do ssh-keygen -q -t ed25519 -N "" -f $key; done`, "sh", top)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	listener.Close()
	ssh := []string{
		"ssh", "-F", "/dev/null", "-i", top + "/user", "-o", "StrictHostKeyChecking=accept-new",
		"-o", "UserKnownHostsFile=" + top + "/known", "ssh://" + address,
	}
	isListening := func() bool { return exec.Command("grep", "-qs", ".", top+"/pid").Run() == nil }
	if !serve(t, isListening, need(t, "sshd"), "-D", "-e", "-f", "/dev/null", "-h", top+"/host", "-o", "StrictModes=no",
		"-o", "ListenAddress="+address, "-o", "AuthorizedKeysFile="+top+"/user.pub", "-o", "PidFile="+top+"/pid") {
		t.Fatal("sshd did not start")
	}
	bothSDKs(t, top, append(ssh, carrel, "serve")...)
}

// The container is as confined as the pods of deploy/pool.yaml.
func TestThroughDockerExec(t *testing.T) {
	t.Parallel()
	const lacksEngine = "this host lacks root, or a Docker engine that starts"
	if os.Getuid() != 0 {
		t.Skip(lacksEngine)
	}
	// Its name is short, since it holds sockets.
	work, err := os.MkdirTemp("/var/tmp", "carrel-docker")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(work) })
	socket := "unix://" + work + "/socket"
	docker := func(args ...string) []string { return append([]string{"docker", "-H", socket}, args...) }
	answers := func() bool { return exec.Command("docker", "-H", socket, "version").Run() == nil }
	// In namespaces of its own, the engine leaves no mount and changes no network.
	if !serve(t, answers, "unshare", "--mount", "--net", need(t, "dockerd"), "--bridge=none", "--iptables=false",
		"--ip-forward=false", "--storage-driver", "vfs", "--data-root", work+"/data", "--exec-root", work+"/exec",
		"--pidfile", work+"/pid", "--shutdown-timeout", "0", "-H", socket) {
		t.Skip(lacksEngine)
	}

	// No registry is needed: the image has only links into this machine's /usr.
	run(t, work, "sh", "-ec", `mkdir root; for link in bin lib lib64; do ln -s usr/$link root/$link; done
		tar -C root -c . | "$@"`, "sh", "docker", "-H", socket, "import", "-", "empty")
	run(t, work, docker("run", "--detach", "--name", "pod", "--network", "none", "--user", "10001:10001",
		"--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--read-only", "--stop-signal", "KILL",
		"--tmpfs", "/tmp", "--tmpfs", "/agents:mode=1777", "-v", "/usr:/usr:ro", "-v", carrel+":/carrel:ro",
		"empty", "sleep", "600")...)
	run(t, work, docker("exec", "pod", "sh", "-c", prepare, "sh", "/agents")...)
	bothSDKs(t, "/agents", docker("exec", "-i", "pod", "/carrel", "serve")...)
}
