package main

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"sync"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

const (
	maxThreads = 500
	maxLine    = 1 << 20
)

type service struct {
	root  string
	agent []string

	mutex   sync.Mutex
	threads map[string]*thread
}

func newService(root string, agent []string) *service {
	return &service{root: root, agent: agent, threads: map[string]*thread{}}
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /threads/{id}", s.withThread(func(w http.ResponseWriter, r *http.Request, t *thread, message string) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(t.ask(r.Context(), message)) // the client has gone
	}))
	mux.Handle("POST /threads/{id}/hosts", s.withThread(func(w http.ResponseWriter, _ *http.Request, t *thread, host string) {
		if err := t.cmd.Grant(sandbox.Grant{Allow: []string{host}}); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}))
	mux.HandleFunc("DELETE /threads/{id}", func(_ http.ResponseWriter, r *http.Request) { s.end(r.PathValue("id")) })
	// A web page must not be able to send commands through its visitor's browser.
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *service) withThread(handle func(w http.ResponseWriter, r *http.Request, t *thread, line string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxLine))
		id, line := r.PathValue("id"), strings.TrimSpace(string(body))
		// The id becomes a folder's name, so it must not be "..".
		if err != nil || strings.Contains(line, "\n") || id != strings.ToLower(profiles.PlainWord(id)) {
			const rule = "the id must be a plain word in lower case, and the body one line of up to 1 MiB"
			http.Error(w, rule, http.StatusBadRequest)
			return
		}
		t, err := s.thread(id)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		handle(w, r, t, line)
	}
}

// thread returns a conversation's sandbox, and starts one if none is running.
func (s *service) thread(id string) (*thread, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.DeleteFunc(s.threads, func(_ string, t *thread) bool { return t.hasEnded() })
	if t := s.threads[id]; t != nil {
		return t, nil
	} else if len(s.threads) == maxThreads {
		return nil, errors.New("too many threads are open")
	}
	t, err := startThread(id, filepath.Join(s.root, id), s.agent)
	if err == nil {
		s.threads[id] = t
	}
	return t, err
}

func (s *service) end(id string) {
	s.mutex.Lock()
	t := s.threads[id]
	s.mutex.Unlock()
	if t != nil {
		t.end()
	}
}
