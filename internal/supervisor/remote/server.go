package remote

import (
	"encoding/json"
	"os"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/backend"
)

// This file is the supervisor's end of an exec. It has no one to tell of a
// failure to send: Obey returns when the client is gone.

// TakeFiles returns a command's files as this process has them. done closes them.
func (c *Channel) TakeFiles(command *Command) (files []backend.File, done func(), err error) {
	var taken []*os.File
	done = func() {
		for _, file := range taken {
			file.Close()
		}
	}
	for _, file := range command.Files {
		if file.Source == backend.FromHost {
			pipe, err := c.take("pipe")
			if err != nil {
				return nil, done, err
			}
			taken = append(taken, pipe)
			file.HostFD = int(pipe.Fd())
		}
		files = append(files, file)
	}
	return files, done, nil
}

// SendTerminal sends a master and closes it, and waits until the client has set it up.
func (c *Channel) SendTerminal(master *os.File) error {
	err := c.sendFile(report{Terminal: true}, master)
	master.Close()
	for o := (order{}); err == nil && !o.Start; {
		err = c.receive(&o)
	}
	return err
}

// SendStarted says that the command runs.
func (c *Channel) SendStarted() { _ = c.send(report{Started: true}) }

// SendFailure is the last report if the command could not be run, or its end is an error.
func (c *Channel) SendFailure(err error, status int) {
	_ = c.send(report{Failure: &Failure{Text(err.Error()), status}})
}

// SendWarning may be called at any time.
func (c *Channel) SendWarning(text string) { _ = c.send(report{Warning: Text(text)}) }

// SendChange says that the command has stopped or continued.
func (c *Channel) SendChange(status syscall.WaitStatus) { _ = c.send(report{Status: &status}) }

// SendResult is the last report.
func (c *Channel) SendResult(status syscall.WaitStatus, result any) {
	encoded, _ := json.Marshal(result) // it is plain data
	_ = c.send(report{Status: &status, Result: encoded})
}

// Obey carries out the client's orders, until it is gone. keep takes over a pipe.
func (c *Channel) Obey(job backend.Job, keep func(*os.File)) {
	for {
		var o order
		if c.receive(&o) != nil {
			return
		}
		switch {
		case o.Signal != 0:
			job.Signal(o.Signal, o.Scope)
		case o.Foreground != nil:
			job.SetForeground(*o.Foreground)
		case o.Keep:
			if pipe, err := c.take("pipe of a background process"); err == nil {
				keep(pipe)
			}
		}
	}
}
