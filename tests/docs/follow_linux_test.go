package docs

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestEveryProfileLoads(t *testing.T) {
	for _, p := range pages(t) {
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
			r := newReader(t)
			for i, b := range p.blocks {
				switch b.language {
				case "yaml":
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

func (r reader) save(b block, number int) (file string, isNamed bool) {
	file = fmt.Sprintf("~/.config/carrel/profiles/block%d.yaml", number)
	named := matches(`\A# (\S+\.yaml)\b`, b.text)
	if len(named) > 0 {
		file = named[0]
	}
	r.add(file, b.text)
	return file, len(named) > 0
}

var moment = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)

func (r reader) followTranscript(b block) {
	for _, exchange := range strings.Split("\n"+b.text, "\n$ ")[1:] {
		line, shown, _ := strings.Cut(exchange, "\n")
		if !strings.HasPrefix(line, "carrel ") && !strings.HasPrefix(line, "srt ") {
			r.Fatalf("$ %s\nis not carrel's; put it in a block of sh", line)
		}
		output, _ := r.run(line) // many show a refusal
		if moment.ReplaceAllString(strings.TrimRight(output, "\n"),
			"") != moment.ReplaceAllString(strings.TrimRight(shown, "\n"), "") {
			r.Errorf("$ %s\n%s\nbut the page shows\n%s", line, output, shown)
		}
	}
}

func (r reader) followScript(b block) {
	for line := range strings.Lines(b.text) {
		line, _, _ = strings.Cut(strings.Replace(line, "go run . ", "carrel ", 1), " # ")
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "carrel ") {
			continue
		}
		if agent, inBackground := strings.CutSuffix(line, " &"); inBackground {
			r.startAgent(agent)
		} else if output, err := r.run(line); err != nil {
			r.Errorf("$ %s\n%s%v", line, output, err)
		}
	}
}

// startAgent returns once the agent answers, as it would by the time that a person types on.
func (r reader) startAgent(line string) {
	agent := r.shell("exec " + line)
	check(r.T, agent.Start())
	r.Cleanup(func() { _, _ = agent.Process.Kill(), agent.Wait() }) // the page may have stopped it
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if listed, _ := r.run("carrel ps --json"); strings.Contains(listed, `"answers": true`) {
			return
		}
	}
	r.Fatalf("%s did not start", line)
}
