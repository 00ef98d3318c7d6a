//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

// launcher starts a command in a sandbox, and returns what waits for its success.
type launcher func(input *os.File, output io.Writer, args ...string) (wait func())

func byCommandLine(c contestant) launcher {
	return func(input *os.File, output io.Writer, args ...string) func() {
		cmd := c.command(args...)
		cmd.Stdin, cmd.Stdout = input, output
		check(cmd.Start())
		return func() { check(cmd.Wait()) }
	}
}

func byAPI(profile *profiles.Profile) launcher {
	return func(input *os.File, output io.Writer, args ...string) func() {
		cmd := &sandbox.Cmd{Profile: profile, Args: args, Stdin: input, Stdout: output}
		check(cmd.Start(context.Background()))
		return func() {
			if result := must(cmd.Wait()); result.ExitCode != 0 {
				log.Fatalf("%q ended with %+v", args, result)
			}
		}
	}
}

// fleet keeps 500 sandboxes alive at once, after each has made a request.
func (b *bench) fleet() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, "served")
		}))
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	const profile = "filesystem: {write: [.]}\nnetwork: {allow: [ok.test], hosts: {ok.test: 127.0.0.1}}\n"
	fmt.Println("A fleet: starts of `true` on every core, and memory with 500 alive that have each made a request")
	measure := func(name string, launch launcher) {
		rate := startsPerSecond(launch, 2*b.runs)
		fmt.Printf("  %-28s %6.0f starts/s %7.2f MiB each\n", name, rate, fleetMemory(launch, 500, port))
	}
	measure("by command line", byCommandLine(b.carrelWith("fleet", profile)))
	measure("by API", byAPI(must(profiles.Load(b.write("fleet.yaml", profile)))))
}

func onEveryCore(count int, do func()) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 2 * runtime.NumCPU() {
		workers.Go(func() {
			for next.Add(1) <= int64(count) {
				do()
			}
		})
	}
	workers.Wait()
}

func startsPerSecond(launch launcher, count int) float64 {
	took := timed(func() { onEveryCore(count, func() { launch(os.Stdin, os.Stdout, "true")() }) })
	return float64(count) / took.Seconds()
}

func fleetMemory(launch launcher, count int, port string) float64 {
	debug.FreeOSMemory()
	self := strconv.Itoa(os.Getpid())
	before := treeMemory(self)
	input, release, err := os.Pipe()
	check(err)
	defer input.Close()
	waits := make(chan func(), count)
	onEveryCore(count, func() {
		answers, output, err := os.Pipe()
		check(err)
		defer answers.Close()
		waits <- launch(input, output, "sh", "-c", "curl -sS http://ok.test:"+port+" && exec cat")
		check(output.Close())
		if answer := must(bufio.NewReader(answers).ReadString('\n')); answer != "served\n" {
			log.Fatalf("a request gave %q", answer)
		}
	})
	debug.FreeOSMemory()
	used := treeMemory(self) - before
	check(release.Close())
	for range count {
		(<-waits)()
	}
	return float64(used) / 1024 / float64(count)
}

// heap starts sandboxes from this process, before and after it has grown.
func (b *bench) heap() {
	launch := byAPI(must(profiles.Load(b.write("heap.yaml", agentProfile))))
	median := func() float64 {
		return inTurns([]contestant{{every: 1}}, b.runs/5+1, func(contestant) time.Duration {
			time.Sleep(settle)
			return timed(func() { launch(os.Stdin, os.Stdout, "true")() })
		})[0]
	}
	small := median()
	ballast := slices.Repeat([]byte{1}, 2<<30)
	programs := []contestant{{name: "from a small program"}, {name: "from one with a 2 GiB heap"}}
	printRatios("Median time to run `true` by API", "ms", programs, []float64{small, median()})
	runtime.KeepAlive(ballast)
	debug.FreeOSMemory()
}
