package namespaces

import (
	"fmt"

	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
)

// boundShares is done from outside, since init under bubblewrap has no capabilities.
func (s *Sandbox) boundShares(shares *limits.Shares) error {
	if shares == nil {
		return nil
	}
	if err := s.live.BoundShares(shares.Counters, shares.Terminals).RunInChild(); err != nil {
		return fmt.Errorf("cannot bound the sandbox's share of the user's inotify instances and terminals: %w", err)
	}
	return nil
}
