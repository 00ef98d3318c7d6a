package sandbox

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/supervisor/remote"
)

// serveSession answers one `carrel exec` or `carrel cp`.
func (s *Sandbox) serveSession(conn *net.UnixConn) {
	channel := remote.NewChannel(conn)
	defer channel.Close()
	// A client that is stopped must not hold up the sandbox's end.
	const lastWords = 2 * time.Second
	stop := context.AfterFunc(s.calls.closing, func() { _ = conn.SetDeadline(time.Now().Add(lastWords)) })
	defer stop()

	request, err := channel.ReadRequest()
	switch {
	case err != nil:
	case request.Exec != nil:
		s.serveExec(channel, request.Exec)
	case request.Files:
		channel.ServeFiles(insideFiles{s}, func(path string) (string, error) { return s.now().Files.Outside(path) })
	}
}

var errClientGone = errors.New("carrel exec has ended")

func (s *Sandbox) serveExec(channel *remote.Channel, command *remote.Command) {
	// This process may end with the sandbox, and must not before the client has had its result.
	reported, err := s.calls.hold()
	if err != nil {
		channel.SendFailure(err, Status(err))
		return
	}
	defer reported()
	warnings := s.events.Subscribe(event.IsWarning, func(e event.Event) { channel.SendWarning(e.Target) })
	defer warnings.Cancel()

	c, closeFiles, err := s.prepareExec(channel, command)
	defer closeFiles()
	if err != nil {
		channel.SendFailure(err, Status(err))
		return
	}
	// From here on the client's death kills the command, even one that another process keeps from starting.
	ctx, kill := context.WithCancelCause(context.Background())
	defer kill(nil)
	clientGone := make(chan struct{})
	go func() {
		defer close(clientGone)
		channel.Obey(c, func(pipe *os.File) { s.calls.discard([]*os.File{pipe}) })
		if !command.Detach {
			kill(errClientGone)
		}
	}()
	defer func() {
		reported()
		<-clientGone
	}()

	err = c.start(ctx)
	closeFiles()
	if err != nil {
		channel.SendFailure(err, Status(err))
		return
	}
	channel.SendStarted()
	if command.Detach {
		c.release() // a server in the background does not keep the sandbox from being idle
		warnings.Cancel()
	}
	s.followExec(channel, c, warnings)
}

func (s *Sandbox) prepareExec(channel *remote.Channel, command *remote.Command) (_ *call, closeFiles func(), err error) {
	files, closeFiles, err := channel.TakeFiles(command)
	if err != nil {
		return nil, closeFiles, err
	}
	args := remote.Strings(command.Args)
	if len(args) == 0 {
		args = []string{s.usersShell()}
	}
	c, err := s.newCall(callRequest{
		args: args, dir: string(command.Dir), env: remote.Strings(command.Env), files: files,
		foreground: command.Foreground, timeout: command.Timeout, trace: command.Trace,
	})
	if err != nil || c.Terminal() == nil {
		return c, closeFiles, err
	}
	if err := channel.SendTerminal(c.Terminal()); err != nil {
		c.close()
		return nil, closeFiles, err
	}
	return c, closeFiles, nil
}

func (s *Sandbox) followExec(channel *remote.Channel, c *call, warnings *event.Subscription) {
	status := c.Next()
	for !backend.HasEnded(status) {
		channel.SendChange(status)
		status = c.Next()
	}
	result, err := c.finish(status)
	// So that the caller hears of a protected name that its command has made.
	_ = s.whileRunning(func() error {
		for _, watch := range s.walls.watches {
			watch.Look()
		}
		return nil
	})
	warnings.Flush()
	if err != nil {
		channel.SendFailure(err, Status(err))
		return
	}
	channel.SendResult(status, result)
}

// usersShell returns the first of the user's shell, bash and sh that can be run inside.
func (s *Sandbox) usersShell() string {
	for _, shell := range []string{s.walls.env["SHELL"].Value, "/bin/bash"} {
		if shell != "" && s.now().Files.Read(shell).Allowed && s.isProgram(shell) {
			return shell
		}
	}
	return "/bin/sh"
}

// isProgram reports whether a path inside leads to an executable file.
func (s *Sandbox) isProgram(path string) bool {
	mode, err := s.modeInside(path)
	return err == nil && mode.IsRegular() && mode&0o111 != 0
}

// modeInside returns the mode of the file that a path inside leads to.
func (s *Sandbox) modeInside(path string) (os.FileMode, error) {
	file, err := s.walls.box.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Mode(), nil
}
