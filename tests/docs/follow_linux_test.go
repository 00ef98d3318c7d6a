package docs

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

func (p page) isGuide() bool { return strings.HasPrefix(p.name, "docs/guides/") }

func TestEveryProfileLoads(t *testing.T) {
	for _, p := range pages(t) {
		if p.isGuide() {
			continue // its commands use its profiles
		}
		t.Run(p.name, func(t *testing.T) {
			r := newReader(t)
			for i, b := range p.blocks {
				if b.language != "yaml" {
					continue
				}
				// explain resolves a profile as run does. A fragment need not grant its working directory.
				file, isWhole := r.save(b, i)
				line := "carrel explain -p " + file + " --name alice read ."
				if !isWhole {
					line += " --read ."
				}
				if output, err := r.run(line); err != nil {
					t.Errorf("%s%v: %s", b.text, err, output)
				}
			}
		})
	}
}

func TestEveryCommandDoesAsShown(t *testing.T) {
	if !isolated {
		t.Skip("this host lacks namespaces, without which a command could dial the host that it names")
	}
	for _, p := range pages(t) {
		if p.name == "examples/README.md" {
			continue // package examples runs those
		}
		t.Run(p.name, func(t *testing.T) {
			follower := newReader
			if p.isGuide() {
				follower = newcomer
			}
			r := follower(t)
			// A page that fails halfway can leave some. In this network, all agents are the test's.
			t.Cleanup(func() { _, _ = r.run("carrel stop --all --grace 0s") })
			for i, b := range p.blocks {
				switch b.language {
				case "yaml", "python":
					r.save(b, i)
				case "console":
					r.followTranscript(b)
				case "sh":
					r.followScript(b)
				}
			}
		})
	}
}

func (r *reader) save(b block, number int) (file string, isNamed bool) {
	file = fmt.Sprintf("~/.config/carrel/profiles/block%d.%s", number, b.language)
	named := matches(`\A# (\S+\.(?:yaml|py))\b`, b.text)
	if len(named) > 0 {
		file = named[0]
	}
	r.add(file, b.text)
	return file, len(named) > 0
}

// varying matches a date, a time, an id, a placeholder, a duration and a size.
var varying = regexp.MustCompile(
	`\b(\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|[0-9a-f]{12,}|carrel_\w+|(\d+[ms])+|[\d.]+ [KM]iB)\b`)

var columnGap = regexp.MustCompile(`  +`)

// steady leaves out of some output what differs from run to run.
func steady(output string) string {
	output = varying.ReplaceAllString(strings.TrimRight(output, "\n"), "*")
	return columnGap.ReplaceAllString(output, "  ")
}

func (r *reader) followTranscript(b block) {
	for _, exchange := range strings.Split("\n"+b.text, "\n$ ")[1:] {
		line, shown, _ := strings.Cut(exchange, "\n")
		if !r.typesAll && !strings.HasPrefix(line, "carrel ") && !strings.HasPrefix(line, "srt ") {
			r.Fatalf("$ %s\nis not carrel's; put it in a block of sh", line)
		}
		output, _ := r.run(line) // many show a refusal
		if strings.Contains(shown, "WAITING") {
			output = r.runUntil(line, "WAITING")
		}
		if steady(output) != steady(shown) {
			r.Errorf("$ %s\n%s\nbut the page shows\n%s", line, output, shown)
		}
	}
}

// followWhole runs a block as one script, and stays in the folder where that ends.
func (r *reader) followWhole(b block) {
	var stderr strings.Builder
	script := r.shell("set -e\n{\n" + b.text + "} >&2\npwd")
	script.Stderr = &stderr
	dir, err := script.Output()
	if err != nil {
		r.Fatalf("%s%s%v", b.text, &stderr, err)
	}
	r.dir = strings.TrimSpace(string(dir))
}

func (r *reader) followScript(b block) {
	if r.typesAll {
		r.followWhole(b)
		return
	}
	for line := range strings.Lines(b.text) {
		line, _, _ = strings.Cut(line, " # ")
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "carrel ") {
			continue
		}
		if output, err := r.run(line); err != nil {
			r.Errorf("$ %s\n%s%v", line, output, err)
		}
	}
}

// runUntil repeats a line until it shows what a command in the background brings about.
func (r *reader) runUntil(line, wanted string) (output string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		output, _ = r.run(line)
		if strings.Contains(output, wanted) {
			return output
		}
	}
	r.Fatalf("$ %s\n%s\nnever showed %s", line, output, wanted)
	return ""
}
