//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// checkout is taken before the benchmark moves to its scratch folder.
var checkout = must(os.Getwd())

// driver is a program of the folder sdk. It answers each line with the nanoseconds that it took to obey:
//
//	run      runs true in a sandbox that stands
//	crowd N  starts N sandboxes, has them all hold a running command at once, checks each one's work, and stops them
type driver struct {
	orders  io.WriteCloser
	answers *bufio.Reader
}

func (d driver) time(order string) (took time.Duration) {
	must(fmt.Fprintln(d.orders, order))
	must(fmt.Fscanln(d.answers, &took))
	return took
}

func (b *bench) sdks() {
	typescript := filepath.Join(checkout, "sdk/typescript")
	build := exec.Command(typescript+"/node_modules/.bin/tsc", "-p", typescript+"/tsconfig.build.json", "--noCheck")
	build.Stdout = os.Stderr
	check(build.Run())
	programs := filepath.Join(checkout, "scripts/bench/sdk")
	profile := b.write("sdk.yaml", agentProfile)
	sdks := []contestant{
		{"Python", []string{"python3", programs + "/driver.py", profile, "sync"}, 1},
		{"Python, asyncio", []string{"python3", programs + "/driver.py", profile, "async"}, 1},
		{"Node", []string{"node", programs + "/driver.mjs", profile}, 1},
	}
	drivers := map[string]driver{}
	for _, c := range sdks {
		cmd := c.command()
		cmd.Env = append(os.Environ(), "CARREL_BINARY="+b.carrel, "PYTHONPATH="+checkout+"/sdk/python")
		d := driver{must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
		check(cmd.Start())
		defer func() {
			d.orders.Close()
			check(cmd.Wait())
		}()
		drivers[c.name] = d
	}

	contestants := append([]contestant{b.smallestBwrap()}, sdks...)
	medians := inTurns(contestants, b.runs, func(c contestant) time.Duration {
		if strings.HasPrefix(c.name, "bwrap") {
			return timeTrue(c)
		}
		time.Sleep(settle)
		return drivers[c.name].time("run")
	})
	printRatios("Median time to run `true` from an SDK, in a sandbox that stands", "ms", contestants, medians)

	fmt.Printf("500 sandboxes working at once from one process, from the first start to the last stop (%d cores)\n",
		runtime.NumCPU())
	for _, c := range sdks[1:] {
		fmt.Printf("  %-28s %9.2f s\n", c.name, drivers[c.name].time("crowd 500").Seconds())
	}
}
