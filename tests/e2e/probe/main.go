// Probe tries things inside a sandbox. Each argument is a verb and its operands,
// and gets one line of output: "ok", what was read, or the exact errno.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type verb func(args []string) (string, error)

func act(do func(args []string) error) verb {
	return func(args []string) (string, error) { return "ok", do(args) }
}

var verbs = map[string]verb{
	"read": func(a []string) (string, error) {
		data, err := os.ReadFile(a[0])
		return string(data), err
	},
	"list": func(a []string) (string, error) {
		entries, err := os.ReadDir(a[0])
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return strings.Join(names, " "), err
	},
	"env":      func(a []string) (string, error) { return os.Getenv(a[0]), nil },
	"stat":     act(func(a []string) error { return unix.Stat(a[0], new(unix.Stat_t)) }),
	"write":    act(func(a []string) error { return os.WriteFile(a[0], []byte("written"), 0o644) }),
	"mkdir":    act(func(a []string) error { return os.Mkdir(a[0], 0o755) }),
	"remove":   act(func(a []string) error { return unix.Unlink(a[0]) }),
	"rename":   act(func(a []string) error { return unix.Rename(a[0], a[1]) }),
	"link":     act(func(a []string) error { return os.Link(a[0], a[1]) }),
	"symlink":  act(func(a []string) error { return os.Symlink(a[0], a[1]) }),
	"chmod":    act(func(a []string) error { return unix.Chmod(a[0], uint32(number(a[1]))) }),
	"truncate": act(func(a []string) error { return os.Truncate(a[0], 0) }),
	"mknod":    act(func(a []string) error { return unix.Mknod(a[0], uint32(number(a[1])), number(a[2])) }),
	"signal":   act(func(a []string) error { return unix.Kill(number(a[0]), 0) }),
	"open": act(func(a []string) error {
		fd, err := unix.Open(a[0], map[string]int{"r": unix.O_RDONLY, "w": unix.O_WRONLY, "ioctl": unix.O_ACCMODE, "emptied": unix.O_TRUNC}[a[1]], 0)
		unix.Close(fd)
		return err
	}),
	"socket": act(func(a []string) error {
		_, err := unix.Socket(number(a[0]), number(a[1]), number(a[2]))
		return err
	}),
	"dial":      dial,
	"listen":    listen,
	"fetch":     fetch,
	"send":      send,
	"echo":      echo,
	"events":    events,
	"websocket": talkWebSocket,
	"flood":     flood,
	"lookup": func(a []string) (string, error) {
		addresses, err := net.LookupHost(a[0])
		return strings.Join(addresses, " "), err
	},
	"exit": act(func(a []string) error {
		os.Exit(number(a[0]))
		return nil
	}),
	// wait lets the test act between two verbs.
	"wait": act(func([]string) error {
		fmt.Println("waiting")
		_, err := os.Stdin.Read(make([]byte, 1))
		return err
	}),
	// signals names each signal that arrives, until SIGTERM or after the one that is named.
	"signals": act(func(last []string) error {
		received := make(chan os.Signal, 8)
		signal.Notify(received, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGTERM)
		fmt.Println("waiting")
		for next := <-received; next != unix.SIGTERM; next = <-received {
			number, _ := next.(syscall.Signal)
			if fmt.Println(unix.SignalName(number)); slices.Contains(last, unix.SignalName(number)) {
				break
			}
		}
		return nil
	}),
}

func main() {
	for _, step := range os.Args[1:] {
		words := strings.Split(step, " ")
		result, err := verbs[words[0]](words[1:])
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			result = unix.ErrnoName(errno)
		} else if lookUp, ok := errors.AsType[*net.DNSError](err); ok && lookUp.IsNotFound {
			result = "NXDOMAIN"
		} else if err != nil {
			result = err.Error()
		}
		fmt.Println(strings.ReplaceAll(strings.TrimSpace(result), "\n", `\n`))
	}
}

func number(text string) int {
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		panic(err)
	}
	return int(n)
}

// dial returns what the server says first.
func dial(a []string) (string, error) {
	conn, err := net.DialTimeout(a[0], a[1], 5*time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if strings.HasPrefix(a[0], "udp") {
		_, err := conn.Write([]byte("datagram"))
		return "sent", err
	}
	greeting, err := io.ReadAll(conn)
	return string(greeting), err
}

// listen greets each client, for as long as the probe runs.
func listen(a []string) (string, error) {
	listener, err := net.Listen(a[0], a[1])
	if err != nil {
		return "", err
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				_, _ = io.WriteString(conn, a[2])
				conn.Close()
			}
		}
	}()
	return "ok", nil
}
