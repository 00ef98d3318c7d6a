package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/netns"
)

// scratch is not in /tmp, which is private inside and so hides less than it seems to.
const scratch = "/var/tmp"

const ordinaryUser = 54321

// startIsolated runs the suite in new mount and network namespaces, or without them if the host allows none.
func startIsolated() error {
	cmd := suite(stageIsolate)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Cloneflags: unix.CLONE_NEWNET}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN},
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		}
	}
	if err := cmd.Start(); err != nil {
		return runAsEachUser(stagePlain)
	}
	return cmd.Wait()
}

// isolateAndRun sets up the suite's new namespaces, and runs the tests in them.
func isolateAndRun() error {
	if err := errors.Join(setUpNetwork(), addHostNames()); err != nil {
		return err
	}
	if os.Getuid() == 0 {
		if err := addOrdinaryUser(); err != nil {
			return err
		}
	}
	if backend == "native-weak" {
		// Covering a file of /proc, as a container does, makes the kernel refuse a fresh /proc.
		if err := unix.Mount(os.DevNull, "/proc/version", "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	if backend == "gVisor" {
		// Only root can write in the one that runsc makes.
		if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "mode=1777"); err != nil {
			return err
		}
	}
	runtime.LockOSThread()
	// gVisor has no ambient capabilities.
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil && backend != "gVisor" {
		return err
	}
	return runAsEachUser(stageIsolated)
}

// setUpNetwork routes the addresses that play remote hosts to this namespace's loopback.
// They are routed and not assigned, so carrel does not take them for the machine's own.
func setUpNetwork() error {
	network := netns.New(func(domain, kind int) (int, error) { return unix.Socket(domain, kind|unix.SOCK_CLOEXEC, 0) })
	if err := network.Up(netip.MustParsePrefix(ownAddress + "/32")); err != nil {
		return err
	}
	for _, remote := range []string{publicAddress, privateAddress, metadataAddress} {
		if err := network.Route(rangeFor(remote)); err != nil {
			return err
		}
	}
	_ = network.Route(rangeFor(publicAddress6)) // a test that needs IPv6 finds out
	return nil
}

// rangeFor returns what to route for one address. gVisor assigns the address that a range
// is written with, so there it is a range that is written with another.
func rangeFor(text string) netip.Prefix {
	address := netip.MustParseAddr(text)
	if backend != "gVisor" {
		return netip.PrefixFrom(address, address.BitLen())
	}
	const hostBits = 8
	return netip.PrefixFrom(address.Prev(), address.BitLen()-hostBits)
}

// addOrdinaryUser adds the account that sshd and PostgreSQL need.
func addOrdinaryUser() error {
	return appendPrivately("/etc/passwd", fmt.Sprintf("tester:*:%d:%[1]d::/:/bin/sh\n", ordinaryUser))
}

// srtDomain has the names public, private and loopback. srt can be given no resolver.
const srtDomain = ".srt.test"

func addHostNames() error {
	addresses := map[string]string{"public": publicAddress, "private": privateAddress, "loopback": "127.0.0.1"}
	lines := "\n"
	for name, address := range addresses {
		lines += address + " " + name + srtDomain + "\n"
	}
	err := appendPrivately("/etc/hosts", lines)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// appendPrivately mounts a longer copy over a file, in this mount namespace only.
// The copy has a name of its own, since several runs of the suite can share the tools.
func appendPrivately(path, lines string) error {
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	copied, err := os.CreateTemp(tools, "etc")
	if err != nil {
		return err
	}
	defer copied.Close()
	if _, err := copied.WriteString(string(original) + lines); err != nil {
		return err
	}
	if err := copied.Chmod(0o644); err != nil {
		return err
	}
	return unix.Mount(copied.Name(), path, "", unix.MS_BIND, "")
}

// runAsEachUser runs the suite as root and as an ordinary user side by side, and shows their output in turn.
// Anyone but root runs it once.
func runAsEachUser(next string) error {
	users := map[string]*exec.Cmd{"the caller": suite(next)}
	if os.Getuid() == 0 {
		ordinary := suite(next)
		ordinary.SysProcAttr = &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser},
		}
		users = map[string]*exec.Cmd{"root": suite(next), "an ordinary user": ordinary}
	}
	results := make(chan error)
	for who, cmd := range users {
		if backend == "landlock" && next == stageIsolated {
			// The probe refuses user namespaces, as Docker's default seccomp filter does.
			cmd.Path = probe()
			cmd.Args = append([]string{probe(), "without userns"}, cmd.Args...)
		}
		go func() {
			cmd.Stdout, cmd.Stderr = nil, nil
			output, err := cmd.CombinedOutput()
			fmt.Printf("e2e: %s as %s\n%s", backend, who, output)
			results <- err
		}()
	}
	var err error
	for range users {
		err = cmp.Or(err, <-results)
	}
	return err
}
