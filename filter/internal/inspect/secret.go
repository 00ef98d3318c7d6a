package inspect

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	minPlaceholderSize = 24
	// maxRemembered bounds the values that are still masked after a rotation.
	maxRemembered = 8
)

// Secret is a credential, and the text that the sandbox has in its place.
type Secret struct {
	Placeholder string
	read        func() (string, error)

	mutex sync.Mutex
	// seen holds the values, with the newest last. masks are for all of them.
	seen  []string
	masks []mask
	// hashed counts the bytes of the bodies that are kept for signing.
	hashed atomic.Int64
}

// NewSecret makes a placeholder. read gives the current value, for each request.
// Its errors are shown inside.
func NewSecret(read func() (string, error)) *Secret {
	s := &Secret{Placeholder: "carrel_", read: read}
	// As long as the value, so that a reply which holds it keeps its length.
	value, _ := read() // Check reports it
	size := max(minPlaceholderSize, len(value))
	for len(s.Placeholder) < size {
		s.Placeholder += rand.Text()
	}
	s.Placeholder = s.Placeholder[:size]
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
		s.seen = slices.DeleteFunc(s.seen, func(old string) bool { return old == value })
		s.seen = append(s.seen, value)
		s.seen = s.seen[max(0, len(s.seen)-maxRemembered):]
		s.masks = nil
		for _, each := range s.seen {
			s.masks = append(s.masks, masksFor(each, s.Placeholder)...)
		}
	}
	return value, s.masks, err
}

// insertSecrets replaces the placeholders in a request's header, unless it will travel in
// the clear. It returns what must be masked in the reply.
func insertSecrets(header http.Header, secrets []*Secret, secure bool) (masks, error) {
	var all masks
	for _, s := range secrets {
		value, known, err := s.current()
		all = append(all, known...)
		if !secure {
			continue
		}
		for _, values := range header {
			for i, given := range values {
				replaced, inLogin := replacePlaceholder(given, s.Placeholder, value)
				if replaced != given && err != nil {
					return nil, err
				}
				values[i] = replaced
				if inLogin {
					all = append(all, newMask(replaced[len("Basic "):], given[len("Basic "):]))
				}
			}
		}
	}
	// The longest first, or a shorter one inside it would leave the rest in view.
	slices.SortStableFunc(all, func(a, b mask) int { return len(b.hidden) - len(a.hidden) })
	return all, nil
}

// replacePlaceholder also looks inside the base64 of a Basic login, and reports whether it found one there.
func replacePlaceholder(given, placeholder, value string) (replaced string, inLogin bool) {
	login, ok := basicLogin(given)
	if !ok || !strings.Contains(login, placeholder) {
		return strings.ReplaceAll(given, placeholder, value), false
	}
	login = strings.ReplaceAll(login, placeholder, value)
	return given[:len("Basic ")] + base64.StdEncoding.EncodeToString([]byte(login)), true
}
