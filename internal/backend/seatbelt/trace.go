package seatbelt

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// followLog reports the denials that the system logs with this run's tag.
func followLog(run string, observe func(backend.Access)) (stop func(), err error) {
	predicate := fmt.Sprintf("eventMessage CONTAINS %q", run)
	cmd := exec.Command("/usr/bin/log", "stream", "--style", "ndjson", "--predicate", predicate)
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the system's sandbox log for --trace: %w", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if access, ok := parseDenial(lines.Bytes()); ok {
				observe(access)
			}
		}
	}()
	return func() {
		time.Sleep(200 * time.Millisecond) // the log lags behind the kernel
		_ = cmd.Process.Kill()
		<-done
		_ = cmd.Wait()
	}, nil
}

// parseDenial reads "Sandbox: cat(12) deny(1) file-read-data /path", with the tag on the next line.
func parseDenial(line []byte) (backend.Access, bool) {
	var event struct{ EventMessage string }
	_ = json.Unmarshal(line, &event) // the stream starts with a line of plain text
	message, _, _ := strings.Cut(event.EventMessage, "\n")
	_, denial, _ := strings.Cut(message, " deny(1) ")
	operation, path, _ := strings.Cut(denial, " ")
	access := backend.Access{Act: backend.Read, Path: path}
	if strings.HasPrefix(operation, "file-write") {
		access.Act = backend.Write
	}
	isAboutFile := strings.HasPrefix(operation, "file-") || strings.HasPrefix(operation, "process-exec")
	return access, isAboutFile && strings.HasPrefix(path, "/")
}
