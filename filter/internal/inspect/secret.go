package inspect

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync"
)

const (
	minStandInSize = 24
	// maxRemembered bounds the values that are still masked after a rotation.
	maxRemembered = 8
)

// Secret is a credential, and the text that the sandbox has in its place.
type Secret struct {
	StandIn string
	read    func() (string, error)

	mutex sync.Mutex
	// seen holds the values, with the newest last. masks are for all of them.
	seen  []string
	masks []mask
}

// NewSecret makes a stand-in. read gives the current value, for each request.
// Its errors are shown inside.
func NewSecret(read func() (string, error)) *Secret {
	s := &Secret{StandIn: "carrel_", read: read}
	// As long as the value, so that a reply which holds it keeps its length.
	value, _ := read() // Check reports it
	size := max(minStandInSize, len(value))
	for len(s.StandIn) < size {
		s.StandIn += rand.Text()
	}
	s.StandIn = s.StandIn[:size]
	return s
}

// Check says why the secret has no value.
func (s *Secret) Check() error {
	_, _, err := s.current()
	return err
}

// current returns the masks even if it fails.
func (s *Secret) current() (string, []mask, error) {
	value, err := s.read()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err == nil && (len(s.seen) == 0 || s.seen[len(s.seen)-1] != value) {
		s.seen = append(slices.DeleteFunc(s.seen, func(old string) bool { return old == value }), value)
		s.seen, s.masks = s.seen[max(0, len(s.seen)-maxRemembered):], nil
		for _, each := range s.seen {
			s.masks = append(s.masks, masksFor(each, s.StandIn)...)
		}
	}
	return value, s.masks, err
}

// swapIn replaces the stand-ins in a request's header, unless it will travel in
// the clear. It returns what must be masked in the reply.
func swapIn(header http.Header, secrets []*Secret, secure bool) (masks, error) {
	var all masks
	for _, s := range secrets {
		value, known, err := s.current()
		if all = append(all, known...); !secure {
			continue
		}
		for _, values := range header {
			for i, given := range values {
				if values[i] = swapped(given, s.StandIn, value); values[i] == given {
					continue
				} else if err != nil {
					return nil, err
				}
				if login, ok := basicLogin(given); ok && strings.Contains(login, s.StandIn) {
					all = append(all, newMask(values[i][len("Basic "):], given[len("Basic "):]))
				}
			}
		}
	}
	// The longest first, or a shorter one inside it would leave the rest in view.
	slices.SortStableFunc(all, func(a, b mask) int { return len(b.hidden) - len(a.hidden) })
	return all, nil
}

func swapped(given, standIn, value string) string {
	if login, ok := basicLogin(given); ok && strings.Contains(login, standIn) {
		return given[:len("Basic ")] + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(login, standIn, value)))
	}
	return strings.ReplaceAll(given, standIn, value)
}
