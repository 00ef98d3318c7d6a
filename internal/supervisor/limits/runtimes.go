package limits

import (
	"fmt"
	"runtime"
	"strconv"
	"time"
)

// A runtime sizes its heap and its pools of threads by the machine, or by the cgroup that it finds itself in. A
// sandbox shows no cgroup, and often has none. So the limits are told in the ways that each runtime reads.

// Hints tell the programs inside about the limits on memory and CPU time.
type Hints struct {
	// Variables have one value each. Options are to go before any others that the variable has, since the last wins.
	Variables, Options map[string]string
	// Files are by their paths, under the names of both versions of cgroups.
	Files map[string]string
}

// HintsFor leaves out a limit that the machine could not reach.
func HintsFor(set []Limit) Hints {
	if len(set) == 0 {
		return Hints{}
	}
	h := Hints{Variables: map[string]string{}, Options: map[string]string{}, Files: map[string]string{}}
	for _, limit := range set {
		switch {
		case limit.Key == Memory && limit.Amount < hostMemory():
			h.addMemory(limit.Amount)
		case limit.Key == CPUs && limit.Amount < int64(runtime.NumCPU())*int64(time.Second):
			h.addCPUs(limit)
		}
	}
	return h
}

func (h Hints) addOption(variable, option string) {
	if earlier := h.Options[variable]; earlier != "" {
		option = earlier + " " + option
	}
	h.Options[variable] = option
}

func (h Hints) addMemory(bytes int64) {
	// The rest is for code, stacks and other processes.
	heap := bytes / 4 * 3
	h.Variables["GOMEMLIMIT"] = strconv.FormatInt(heap, 10)
	h.Variables["DOTNET_GCHeapHardLimit"] = fmt.Sprintf("%#x", heap)
	h.addOption("JAVA_TOOL_OPTIONS", fmt.Sprint("-XX:MaxRAM=", bytes))
	// This is the most that Node chooses by itself, and a limit must not raise that.
	const largestInNode = 4 << 30
	if heap < largestInNode {
		h.addOption("NODE_OPTIONS", fmt.Sprint("--max-old-space-size=", heap>>20))
	}
	h.Files[Root+"/memory.max"] = fmt.Sprintln(bytes)
	h.Files[Root+"/memory.high"] = "max\n"
	h.Files[Root+"/memory/memory.limit_in_bytes"] = fmt.Sprintln(bytes)
}

func (h Hints) addCPUs(limit Limit) {
	whole := fmt.Sprint(int64((limit.duration() + time.Second - 1) / time.Second))
	// nproc reads OMP_NUM_THREADS too.
	for _, name := range []string{
		"GOMAXPROCS", "DOTNET_PROCESSOR_COUNT", "PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "CARGO_BUILD_JOBS",
		"RAYON_NUM_THREADS",
	} {
		h.Variables[name] = whole
	}
	h.addOption("JAVA_TOOL_OPTIONS", "-XX:ActiveProcessorCount="+whole)
	quota, period := limit.cpuQuota()
	h.Files[Root+"/cpu.max"] = fmt.Sprintln(quota, period)
	h.Files[Root+"/cpu/cpu.cfs_quota_us"] = fmt.Sprintln(quota)
	h.Files[Root+"/cpu/cpu.cfs_period_us"] = fmt.Sprintln(period)
}

// cpuQuota returns the CPU time that a cgroup may have in each period. Both are in microseconds.
func (l Limit) cpuQuota() (quota, period int64) {
	const length = 100 * time.Millisecond
	return l.Amount / int64(time.Second/length) / 1000, length.Microseconds()
}
