// Package server is `carrel serve`: JSON-RPC 2.0 in front of package sandbox. docs/serve.md has the protocol.
package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/carrel-sandbox/carrel/profiles"
)

// protocolVersion changes only if a client of the last one would break.
const protocolVersion = 1

const (
	maxLineSize = 16 << 20
	maxPending  = 16384
)

// Options are what the command line knows and the server does not.
type Options struct {
	Version string
	// LoadWithSettings calls load with a loader that takes the settings of srt and Claude Code too.
	LoadWithSettings func(_ profiles.Loader, load Load, workdir string) (_ *profiles.Profile, warnings []string, _ error)
}

// Load reads the profiles that a request names.
type Load func(profiles.Loader) (*profiles.Profile, error)

type server struct {
	Options
	// ctx ends when every sandbox is to be killed.
	ctx     context.Context
	methods map[string]method

	writing sync.Mutex
	output  io.Writer
	// hangUp ends the service, when the client can no longer be written to.
	hangUp func()

	// handling counts the requests and the sandboxes. starting is held for reading by each sandbox.start.
	handling sync.WaitGroup
	starting sync.RWMutex
	// startSlots bounds the starts at once. Thousands would only need a thread each, and be no quicker.
	startSlots chan struct{}

	mutex sync.Mutex
	// cancels has a function for each request that is not yet answered, by its id.
	cancels   map[string]context.CancelCauseFunc
	pending   int
	sandboxes map[string]*held
}

// Serve answers requests until the input ends or ctx does. It returns once nothing of its sandboxes is left.
func Serve(ctx context.Context, input io.Reader, output io.Writer, options Options) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	sandboxes, killAll := context.WithCancel(context.Background())
	s := &server{
		Options: options, ctx: sandboxes, methods: methods(), output: output, hangUp: hangUp,
		cancels: map[string]context.CancelCauseFunc{}, sandboxes: map[string]*held{},
		startSlots: make(chan struct{}, 4*runtime.GOMAXPROCS(0)),
	}
	lines := make(chan []byte)
	handled := make(chan struct{})
	readErr := make(chan error, 1)
	go func() { readErr <- readLines(input, lines, handled) }()

	var err error
	for open := true; open; {
		select {
		case line := <-lines:
			s.handleLine(line)
			handled <- struct{}{}
		case err = <-readErr:
			open = false
		case <-ctx.Done():
			open = false
		}
	}
	// A start that is under way gets its answer, and then its sandbox ends with the rest.
	s.starting.Lock()
	killAll()
	s.starting.Unlock()
	s.handling.Wait()
	return err
}

// readLines sends nil for a line that is too long, of which it keeps nothing.
// Each line is only lent: its buffer is used again once handled has a value.
func readLines(input io.Reader, lines chan<- []byte, handled <-chan struct{}) error {
	reader := bufio.NewReaderSize(input, 256<<10)
	// Fresh memory for each part of a large file would cost more than all else that is done with it.
	var buffer []byte
	for {
		buffer = buffer[:0]
		size, err := 0, bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var part []byte
			part, err = reader.ReadSlice('\n')
			size += len(part)
			if size <= maxLineSize {
				buffer = append(buffer, part...)
			}
		}
		line := bytes.TrimSpace(bytes.TrimPrefix(buffer, []byte("\ufeff")))
		if size > maxLineSize {
			line = nil
		}
		if size > maxLineSize || len(line) > 0 {
			lines <- line
			<-handled
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("cannot read a request: %w", err)
		}
	}
}

func (s *server) write(message []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if _, err := s.output.Write(append(message, '\n')); err != nil {
		s.hangUp()
	}
}

func (s *server) notify(method string, params any) {
	s.write(encode(notification{rpcVersion, method, params}))
}

// handleLine keeps no part of line, since decoding copies what it needs.
func (s *server) handleLine(line []byte) {
	var batch []json.RawMessage
	switch {
	case line == nil:
		tooLong := &rpcError{Code: codeInvalidRequest, Message: "the line is longer than 16 MiB; send a file in parts"}
		s.write(encode(response{Version: rpcVersion, Error: tooLong}))
	case line[0] == '[' && json.Unmarshal(line, &batch) == nil && len(batch) > 0 && len(batch) <= maxPending:
		s.handleBatch(batch)
	default:
		s.handleMessage(line, func(response []byte) {
			if response != nil {
				s.write(response)
			}
		})
	}
}

// handleBatch answers with one list, once every request in it is done.
func (s *server) handleBatch(batch []json.RawMessage) {
	answers := make(chan []byte, len(batch))
	for _, message := range batch {
		s.handleMessage(message, func(response []byte) { answers <- response })
	}
	s.handling.Go(func() {
		var responses [][]byte
		for range batch {
			if response := <-answers; response != nil {
				responses = append(responses, response)
			}
		}
		if len(responses) > 0 {
			s.write(fmt.Appendf(nil, "[%s]", bytes.Join(responses, []byte(","))))
		}
	})
}

// handleMessage does not wait for the request's work. It calls respond once, with nil for a notification.
func (s *server) handleMessage(message []byte, respond func(response []byte)) {
	r, err := parseRequest(message)
	if err != nil {
		respond(encode(response{Version: rpcVersion, ID: r.ID, Error: errorOf(err)}))
		return
	}
	answer := func(result any, err error) {
		switch {
		case r.ID == nil:
			respond(nil)
		case err != nil:
			respond(encode(response{Version: rpcVersion, ID: r.ID, Error: errorOf(err)}))
		default:
			respond(encodeResponse(response{Version: rpcVersion, ID: r.ID, Result: result}))
		}
	}
	ctx, done, err := s.admit(r.ID)
	if err != nil {
		answer(nil, err)
		return
	}
	do, err := s.prepare(&r)
	if err != nil {
		done()
		answer(nil, err)
		return
	}
	s.handling.Go(func() {
		result, err := do(ctx)
		done()
		answer(result, err)
	})
}

func (s *server) prepare(r *request) (work, error) {
	prepare, known := s.methods[r.Method]
	if !known {
		return nil, &rpcError{Code: codeUnknownMethod, Message: fmt.Sprintf("there is no method %.80q", r.Method)}
	}
	return prepare(s, r)
}

// admit counts a request, and returns the context that request.cancel ends.
func (s *server) admit(id json.RawMessage) (ctx context.Context, done func(), err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.pending == maxPending {
		return nil, nil, failure("busy", "16384 requests are not yet answered; wait for some")
	}
	s.pending++
	ctx, cancel := context.WithCancelCause(context.Background())
	key := string(id)
	s.cancels[key] = cancel
	return ctx, func() {
		cancel(nil)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.pending--
		delete(s.cancels, key)
	}, nil
}
