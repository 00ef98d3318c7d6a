// Testreport runs a set of tests, leaves out those that tests/skips.txt omits from the named
// run, and reports failures, unexpected skips and the slowest tests.
//
//	testreport RUN COMMAND [ARG...]
//
// COMMAND must take -test.skip, and print what `go test -json` prints. An unexpected skip is a
// failure if CI is set. WHOLE=1 omits nothing.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"
)

const listFile = "tests/skips.txt"

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: testreport RUN COMMAND [ARG...]")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatalf("FAIL %s: %v", os.Args[1], err)
	}
}

func run(name string, command []string) error {
	list, err := loadList(listFile)
	if err != nil {
		return err
	}
	omitted, err := list.omittedFrom(name)
	if err != nil {
		return err
	}
	if len(omitted) > 0 && os.Getenv("WHOLE") == "" {
		command = append(command, "-test.skip="+exactly(omitted))
	}

	tests := exec.Command(command[0], command[1:]...)
	tests.Stderr = os.Stderr
	events, err := tests.StdoutPipe()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := tests.Start(); err != nil {
		return err
	}
	r := newReport(list, os.Stdout)
	readErr := r.read(events)
	exitErr := tests.Wait()

	cpu := tests.ProcessState.UserTime() + tests.ProcessState.SystemTime()
	r.summarize(name, time.Since(began), cpu)
	if err := errors.Join(readErr, exitErr); err != nil {
		return err
	}
	return r.verdict(os.Getenv("CI") != "")
}

func (r *report) verdict(strict bool) error {
	switch {
	case r.failed > 0:
		return fmt.Errorf("%d tests failed", r.failed)
	case r.passed == 0:
		return errors.New("no test ran")
	case strict && r.unexpected > 0:
		return fmt.Errorf("%d skips are not in %s", r.unexpected, listFile)
	}
	return nil
}
