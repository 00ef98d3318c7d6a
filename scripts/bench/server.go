//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

type object = map[string]any

// server is a client of `carrel serve` that makes one request at a time.
type server struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
	profile string
}

func (b *bench) startServer() *server {
	s := &server{cmd: exec.Command(b.carrel, "serve"), profile: b.write("served.yaml", agentProfile)}
	s.cmd.Stderr = os.Stderr
	s.input = must(s.cmd.StdinPipe())
	s.output = bufio.NewReaderSize(must(s.cmd.StdoutPipe()), 1<<20)
	check(s.cmd.Start())
	s.call("server.version", object{})
	return s
}

func (s *server) close() {
	check(s.input.Close())
	must(io.Copy(io.Discard, s.output))
	check(s.cmd.Wait())
}

func (s *server) pid() string { return strconv.Itoa(s.cmd.Process.Pid) }

func encodeRequest(method string, params object) []byte {
	return append(must(json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})), '\n')
}

// exchange sends a request, and returns the line of its response unparsed.
func (s *server) exchange(request []byte) []byte {
	must(s.input.Write(request))
	for {
		line := must(s.output.ReadBytes('\n'))
		start := string(line[:min(len(line), 40)])
		if !strings.Contains(start, `"method"`) { // that would be a notification
			return line
		}
	}
}

// result has the keys that the benchmark needs of any method's result.
type result struct {
	ID     string
	Status int
	Data   []byte
}

func decodeResponse(line []byte) result {
	var response struct {
		Result result
		Error  any
	}
	check(json.Unmarshal(line, &response))
	if response.Error != nil || response.Result.Status != 0 {
		log.Fatalf("carrel serve answered %.500s", line)
	}
	return response.Result
}

func (s *server) call(method string, params object) result {
	return decodeResponse(s.exchange(encodeRequest(method, params)))
}

func (s *server) startSandbox() string {
	return s.call("sandbox.start", object{"profile": s.profile}).ID
}

func (s *server) stopSandbox(id string) { s.call("sandbox.stop", object{"sandbox": id}) }

func (s *server) runTrue(id string) {
	s.call("process.run", object{"sandbox": id, "args": []string{"true"}})
}

// holdings is what a process and its descendants have.
type holdings struct {
	descriptors, processes, zombies int
	cpu                             time.Duration
}

func treeHoldings(pid string) (h holdings) {
	descriptors, _ := os.ReadDir("/proc/" + pid + "/fd") // a zombie has none
	h.descriptors = len(descriptors)
	h.processes = 1
	if strings.Contains(string(must(os.ReadFile("/proc/"+pid+"/status"))), "\nState:\tZ") {
		h.zombies = 1
	}
	for _, task := range must(os.ReadDir("/proc/" + pid + "/task")) {
		folder := "/proc/" + pid + "/task/" + task.Name()
		// Unlike the times in stat, this one is not rounded to clock ticks.
		var onCPU time.Duration
		must(fmt.Sscan(string(must(os.ReadFile(folder+"/schedstat"))), &onCPU))
		h.cpu += onCPU
		for child := range strings.FieldsSeq(string(must(os.ReadFile(folder + "/children")))) {
			below := treeHoldings(child)
			h.descriptors += below.descriptors
			h.processes += below.processes
			h.zombies += below.zombies
			h.cpu += below.cpu
		}
	}
	return h
}
