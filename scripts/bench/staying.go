//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// This file measures sandboxes that stay.

// calls compares the ways to run one more command.
func (b *bench) calls() {
	s := b.startServer()
	defer s.close()
	served := s.startSandbox()
	started := strings.TrimSpace(string(must(exec.Command(b.carrel, "start", "-p", s.profile).Output())))
	defer func() { check(exec.Command(b.carrel, "stop", started).Run()) }()

	const throughServe, newSandbox, withStop = "through serve", "a new sandbox through serve", "the same, and its stop"
	contestants := []contestant{
		b.smallestBwrap(),
		{name: throughServe, every: 1},
		{"carrel exec", []string{b.carrel, "exec", started, "--"}, 1},
		{name: newSandbox, every: 1},
		{name: withStop, every: 1},
	}
	medians := inTurns(contestants, b.runs, func(c contestant) time.Duration {
		if c.prefix != nil {
			return timeTrue(c)
		}
		time.Sleep(settle)
		if c.name == throughServe {
			return timed(func() { s.runTrue(served) })
		}
		var id string
		untilResult := timed(func() {
			id = s.startSandbox()
			s.runTrue(id)
		})
		stopping := timed(func() { s.stopSandbox(id) })
		if c.name == withStop {
			return untilResult + stopping
		}
		return untilResult
	})
	printRatios("Median time to run `true` in a sandbox that stays", "ms", contestants, medians)
}

// fileCalls leaves out the client's own encoding and decoding, which depend on its language.
func (b *bench) fileCalls() {
	const mebibytes = 8
	s := b.startServer()
	defer s.close()
	id := s.startSandbox()
	data := make([]byte, mebibytes<<20)
	must(rand.Read(data))
	requests := map[string][]byte{
		"file.write": encodeRequest("file.write", object{"sandbox": id, "path": "/tmp/file", "data": data}),
		"file.read":  encodeRequest("file.read", object{"sandbox": id, "path": "/tmp/file"}),
	}
	methods := []contestant{{name: "file.write", every: 1}, {name: "file.read", every: 1}}
	rounds := b.runs/10 + 1
	cpu := map[string]time.Duration{}
	medians := inTurns(methods, rounds, func(method contestant) time.Duration {
		var response []byte
		before := treeHoldings(s.pid()).cpu
		took := timed(func() { response = s.exchange(requests[method.name]) })
		cpu[method.name] += treeHoldings(s.pid()).cpu - before
		got := decodeResponse(response)
		if method.name == "file.read" && !bytes.Equal(got.Data, data) {
			log.Fatal("the file has changed on its way")
		}
		return took
	})
	fmt.Println("Median speed of file calls through serve, 8 MiB at a time")
	for i, method := range methods {
		fmt.Printf("  %-28s %9.0f MiB/s %6.0f MiB for a second of the server's CPU\n",
			method.name, mebibytes*1000/medians[i], float64(mebibytes*rounds)/cpu[method.name].Seconds())
	}
}

// idle keeps many sandboxes in one server, after each has run a command.
func (b *bench) idle() {
	const settled, watched = 5 * time.Second, 10 * time.Second
	const descriptorsOfEach, spare = 14, 400
	var limit syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if possible := (int(limit.Max) - spare) / descriptorsOfEach; possible < b.sandboxes {
		fmt.Printf("(ulimit -Hn is %d, which is too low for %d sandboxes)\n", limit.Max, b.sandboxes)
		b.sandboxes = possible
	}
	s := b.startServer()
	defer s.close()
	empty := treeMemory(s.pid())
	for range b.sandboxes {
		s.runTrue(s.startSandbox())
	}
	time.Sleep(settled)
	before := treeHoldings(s.pid())
	time.Sleep(watched)
	after := treeHoldings(s.pid())
	count := float64(b.sandboxes)
	fmt.Printf("%d idle sandboxes in one serve\n", b.sandboxes)
	fmt.Printf("  %-28s %9.3f MiB\n", "proportional memory of each", float64(treeMemory(s.pid())-empty)/1024/count)
	fmt.Printf("  %-28s %9.1f\n", "descriptors of each", float64(after.descriptors)/count)
	fmt.Printf("  %-28s %9.2f %% of a core\n", "CPU of all", 100*(after.cpu-before.cpu).Seconds()/watched.Seconds())
}

// leaks makes many calls in one sandbox. After the first row, no column should grow.
func (b *bench) leaks() {
	const rows = 5
	s := b.startServer()
	defer s.close()
	id := s.startSandbox()
	fmt.Printf("What serve and one sandbox have, as the calls add up\n  %9s %9s %12s %10s %8s\n",
		"calls", "MiB", "descriptors", "processes", "zombies")
	for row := range rows {
		for call := range b.callCount / rows {
			switch call % 10 {
			case 0:
				s.call("file.write", object{"sandbox": id, "path": "/tmp/file", "text": "text"})
			case 1:
				s.call("process.run", object{"sandbox": id, "command": "cat /tmp/file; true &"}) // leaves an orphan
			default:
				s.runTrue(id)
			}
		}
		time.Sleep(time.Second) // for the last orphan to end
		h := treeHoldings(s.pid())
		fmt.Printf("  %9d %9.1f %12d %10d %8d\n",
			(row+1)*(b.callCount/rows), float64(treeMemory(s.pid()))/1024, h.descriptors, h.processes, h.zombies)
	}
}
