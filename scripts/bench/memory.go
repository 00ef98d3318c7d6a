//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func (b *bench) memory() {
	contestants := b.contestants()
	values := make([]float64, len(contestants))
	for i, c := range contestants {
		values[i] = idleMemory(c, 10)
	}
	const title = "Proportional memory of each of ten idle sandboxes, without its command"
	b.chartAndPrint(panel{title, "MiB", contestants, values})
}

func idleMemory(c contestant, count int) float64 {
	var running []*exec.Cmd
	var inputs []io.Closer
	for range count {
		cmd := c.command("cat")
		input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
		check(cmd.Start())
		must(io.WriteString(input, "ready\n"))
		must(bufio.NewReader(output).ReadString('\n'))
		running, inputs = append(running, cmd), append(inputs, input)
	}
	time.Sleep(time.Second)
	kibibytes := 0
	for _, cmd := range running {
		kibibytes += treeMemory(strconv.Itoa(cmd.Process.Pid))
	}
	for i, cmd := range running {
		check(inputs[i].Close())
		check(cmd.Wait())
	}
	return float64(kibibytes) / 1024 / float64(count)
}

// treeMemory needs root to read a non-dumpable process.
func treeMemory(pid string) (kibibytes int) {
	if string(must(os.ReadFile("/proc/"+pid+"/comm"))) == "cat\n" {
		return 0
	}
	_, pss, _ := strings.Cut(string(must(os.ReadFile("/proc/"+pid+"/smaps_rollup"))), "\nPss:")
	must(fmt.Sscan(pss, &kibibytes))
	for _, list := range must(filepath.Glob("/proc/" + pid + "/task/*/children")) {
		children, _ := os.ReadFile(list) // a thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			kibibytes += treeMemory(child)
		}
	}
	return kibibytes
}
