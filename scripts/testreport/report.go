package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// event is one line of `go test -json`.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type testID struct{ pkg, name string }

// report prints what `go test` would print without -v, and counts the results.
type report struct {
	list skipList
	out  io.Writer
	// running has the output of each test that has not ended.
	running map[testID][]string
	seconds map[string]float64

	passed, failed, skipped, unexpected int
}

func newReport(list skipList, out io.Writer) *report {
	return &report{list: list, out: out, running: map[testID][]string{}, seconds: map[string]float64{}}
}

func (r *report) read(events io.Reader) error {
	defer r.printUnfinished()
	decoder := json.NewDecoder(events)
	for {
		var e event
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			// The tests would block on a full pipe.
			_, _ = io.Copy(r.out, io.MultiReader(decoder.Buffered(), events))
			return err
		}
		r.add(e)
	}
}

func (r *report) add(e event) {
	if e.Test == "" {
		if e.Output != "PASS\n" && !strings.HasSuffix(e.Output, "[no test files]\n") {
			fmt.Fprint(r.out, e.Output)
		}
		return
	}
	id := testID{e.Package, e.Test}
	switch e.Action {
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			r.running[id] = append(r.running[id], e.Output)
		}
		return
	case "pass":
		r.passed++
	case "fail":
		r.failed++
		fmt.Fprint(r.out, strings.Join(r.running[id], ""))
	case "skip":
		r.addSkip(e.Test, skipMessage(r.running[id]))
	default:
		return
	}
	r.seconds[e.Test] = max(r.seconds[e.Test], e.Elapsed)
	delete(r.running, id)
}

func (r *report) addSkip(test, message string) {
	r.skipped++
	if !r.list.expects(test, message) {
		r.unexpected++
		fmt.Fprintf(r.out, "unexpected skip: %s: %s\n", test, message)
	}
}

// skipMessage returns the last line that a test logged, without its file and line number.
func skipMessage(output []string) string {
	for _, line := range slices.Backward(output) {
		place, message, found := strings.Cut(strings.TrimSpace(line), ": ")
		if found && strings.Contains(place, ".go:") {
			return message
		}
	}
	return ""
}

// printUnfinished shows a panic or a timeout, which is the output of a test that never ends.
func (r *report) printUnfinished() {
	for id, output := range r.running {
		fmt.Fprintf(r.out, "%s did not finish:\n%s", id.name, strings.Join(output, ""))
	}
}

func (r *report) summarize(run string, wall, cpu time.Duration) {
	const shown = 5
	slowest := slices.SortedFunc(maps.Keys(r.seconds), func(a, b string) int {
		return cmp.Compare(r.seconds[b], r.seconds[a])
	})
	fmt.Fprintf(r.out, "%s took %v, with %v of CPU time. Its slowest tests:\n",
		run, wall.Round(time.Second), cpu.Round(time.Second))
	for _, test := range slowest[:min(shown, len(slowest))] {
		fmt.Fprintf(r.out, "%7.1fs %s\n", r.seconds[test], test)
	}
	fmt.Fprintf(r.out, "%s: %d passed, %d failed, %d skipped\n", run, r.passed, r.failed, r.skipped)
}
