//go:build linux

// Bench runs carrel, bubblewrap and srt in turns, and prints ratios.
//
//	scripts/build && go run ./scripts/bench [-runs N] [-chart FILE] [PART...]
//
// The parts are: heap start others counts floor backends grants limits build drafts repository memory fleet network
// inspected check, and for sandboxes that stay: sdk calls files idle leaks
//
// Times differ between machines and between minutes, so compare only the ratios
// of one run.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
)

// bench is a scratch folder with a workspace and a profile in it.
type bench struct {
	carrel, bwrap string
	folder        string
	runs          int
	// sandboxes and callCount are for the parts idle and leaks.
	sandboxes, callCount int
	panels               []panel
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == clientMode {
		check(runClient(os.Args[2:]))
		return
	}
	if len(os.Args) > 1 && os.Args[1] == httpsClientMode {
		check(runHTTPSClient(os.Args[2:]))
		return
	}
	var b bench
	flag.StringVar(&b.carrel, "carrel", "bin/carrel", "the binary to measure")
	flag.StringVar(&b.bwrap, "bwrap", "bwrap", "the bubblewrap to compare with")
	flag.IntVar(&b.runs, "runs", 300, "starts of each contestant")
	flag.IntVar(&b.sandboxes, "sandboxes", 2000, "idle sandboxes in the part idle")
	flag.IntVar(&b.callCount, "calls", 100_000, "calls in the part leaks")
	chart := flag.String("chart", "", "draw the start and the memory in this SVG `file`")
	flag.Parse()
	chosen := must(choose(b.parts(), flag.Args()))
	if *chart != "" {
		*chart = must(filepath.Abs(*chart))
	}
	b.carrel = must(filepath.Abs(b.carrel))
	b.folder = must(os.MkdirTemp("", "carrel-bench"))
	defer os.RemoveAll(b.folder)
	check(os.Mkdir(b.path("workspace"), 0o700))
	check(os.Chdir(b.path("workspace")))
	for _, part := range chosen {
		part.run()
		fmt.Println()
	}
	if *chart != "" {
		check(drawChart(*chart, b.panels))
	}
}

// part is a measurement that can be asked for by name.
type part struct {
	name string
	run  func()
}

func (b *bench) parts() []part {
	return []part{
		{"heap", b.heap}, // first, while this process is still a small program
		{"start", b.start},
		{"others", b.others},
		{"counts", b.counts},
		{"floor", b.floor},
		{"backends", b.backends},
		{"grants", b.grants},
		{"limits", b.limits},
		{"build", b.build},
		{"drafts", b.drafts},
		{"repository", b.repository},
		{"memory", b.memory},
		{"fleet", b.fleet},
		{"network", b.network},
		{"inspected", b.inspected},
		{"check", b.checkProfiles},
		{"sdk", b.sdks},
		{"calls", b.calls},
		{"files", b.fileCalls},
		{"idle", b.idle},
		{"leaks", b.leaks},
	}
}

// choose returns the parts that are named, in their own order, or all if none is.
func choose(all []part, names []string) ([]part, error) {
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(p part) bool { return p.name == name }) {
			return nil, fmt.Errorf("there is no part %q; `go doc ./scripts/bench` lists them", name)
		}
	}
	return slices.DeleteFunc(all, func(p part) bool { return !slices.Contains(names, p.name) }), nil
}

func (b *bench) path(name string) string { return filepath.Join(b.folder, name) }

func (b *bench) write(name, text string) string {
	check(os.WriteFile(b.path(name), []byte(text), 0o600))
	return b.path(name)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
