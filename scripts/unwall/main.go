//go:build linux

// Unwall takes each of carrel's walls out in turn, and checks that some test then fails.
//
//	go run ./scripts/unwall [PATTERN]
//
// It needs root, and changes no source file. The tests that it runs aim only at
// files, processes and servers of their own.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

func main() {
	log.SetFlags(0)
	if err := run(regexp.MustCompile(strings.Join(os.Args[1:], " "))); err != nil {
		log.Fatal(err)
	}
}

func run(pattern *regexp.Regexp) error {
	tools, err := os.MkdirTemp("/var/tmp", "carrel-unwall")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tools)
	if output, err := exec.Command("scripts/build-test-tools", tools).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	var failures []error
	for _, w := range walls {
		if !pattern.MatchString(w.name) {
			continue
		}
		if err := w.takeOut(tools); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", w.name, err))
		} else {
			fmt.Printf("%-50s noticed by %s\n", w.name, w.test)
		}
	}
	return errors.Join(failures...)
}

// takeOut builds carrel without the wall, by an overlay of its source, and fails unless the wall's test then does.
func (w wall) takeOut(tools string) error {
	source, err := os.ReadFile(w.file)
	if err != nil {
		return err
	}
	changed := filepath.Join(tools, "changed.txt")
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {w.file: changed}})
	err = errors.Join(
		os.WriteFile(changed, []byte(strings.Replace(string(source), w.with, w.without, 1)), 0o600),
		os.WriteFile(changed+".json", overlay, 0o600))
	if err != nil {
		return err
	}
	build := exec.Command("scripts/build", filepath.Join(tools, "carrel"))
	build.Env = append(os.Environ(), "GOFLAGS=-overlay="+changed+".json")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	selection := "-test.run=^(" + w.test + "|" + startsAtAll + ")$"
	// In a pid namespace, so that a sandbox that fails to end its processes leaves none behind.
	suite := exec.Command("unshare", "--pid", "--fork", "--mount-proc",
		filepath.Join(tools, "e2e"), "-test.timeout=1m", selection)
	if w.backend == "gVisor" {
		suite = exec.Command("scripts/in-gvisor", selection)
	}
	suite.Env = append(os.Environ(), "CARREL_E2E_TOOLS="+tools, "CARREL_E2E_BACKEND="+w.backend)
	output, _ := suite.CombinedOutput()
	switch {
	case w.test != startsAtAll && strings.Contains(string(output), "--- FAIL: "+startsAtAll):
		return fmt.Errorf("no sandbox starts without it, which proves nothing: %s", output)
	case strings.Contains(string(output), "--- FAIL: "+w.test):
	case strings.Contains(string(output), "running tests:\n\t\t"+w.test):
		// That is right for a wall such as the limit on time, but a busy machine can cause it too.
		fmt.Printf("%-50s makes its test hang\n", w.name)
	default:
		return fmt.Errorf("%s passes without it", w.test)
	}
	return nil
}

// startsAtAll is the control: it shows that a sandbox still starts. It is also the test of the walls without which a
// start must fail.
const startsAtAll = "TestArgumentsArriveByteForByte"
