package e2e

import (
	"bufio"
	"bytes"
	"io"
	"os/exec"
	"strings"
)

// running is a command that the test talks to.
type running struct {
	*exec.Cmd
	w      *world
	input  io.WriteCloser
	output *bufio.Reader
	stderr bytes.Buffer
}

func (w *world) start(cmd *exec.Cmd) *running {
	w.Helper()
	r := &running{Cmd: cmd, w: w}
	output, err := cmd.StdoutPipe()
	check(w, err)
	r.input, err = cmd.StdinPipe()
	check(w, err)
	r.output, cmd.Stderr = bufio.NewReader(output), &r.stderr
	check(w, cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return r
}

func (r *running) line() string {
	r.w.Helper()
	line, err := r.output.ReadString('\n')
	if err != nil {
		_ = r.Wait()
		r.w.Fatalf("%v after %q; %v; stderr: %s", err, line, r.ProcessState, &r.stderr)
	}
	return strings.TrimSuffix(line, "\n")
}

func (r *running) expect(lines ...string) *running {
	r.w.Helper()
	for _, want := range lines {
		if got := r.line(); got != want {
			r.w.Fatalf("got %q, want %q", got, want)
		}
	}
	return r
}

func (r *running) send(text string) *running {
	r.w.Helper()
	_, err := io.WriteString(r.input, text)
	check(r.w, err)
	return r
}

func (r *running) end() result {
	r.input.Close()
	rest, _ := io.ReadAll(r.output)
	_ = r.Wait()
	return result{r.w, string(rest), r.stderr.String(), r.ProcessState}
}

// do has a shell run a script, and waits for its end.
func (r *running) do(script string) *running {
	r.w.Helper()
	return r.send(script + "\necho done\n").expect("done")
}
