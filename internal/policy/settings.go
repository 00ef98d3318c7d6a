package policy

import (
	"strconv"

	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// This file checks the settings that take only a few values.

const maxProtectDepth = 10

func protectDepth(setting profiles.Text) (int, error) {
	if setting.Value == "" {
		return 0, nil
	}
	depth, err := strconv.Atoi(setting.Value)
	if err != nil || depth < 1 || depth > maxProtectDepth {
		return 0, setting.Origin.Errorf("write a whole number from 1 to %d", maxProtectDepth)
	}
	return depth, nil
}

func checkPrecedence(rule mount.Rule) error {
	switch {
	case rule.Final && (rule.Yields || rule.Effect != mount.DenyRead && rule.Effect != mount.DenyWrite):
		return rule.Origin.Errorf("only a denial that does not yield can be final; remove final")
	case rule.Yields && rule.Effect != mount.Read && rule.Effect != mount.Write && rule.Effect != mount.DenyRead:
		return rule.Origin.Errorf("only an entry of read, write or deny_read can yield; remove yields")
	}
	return nil
}

func otherSockets(setting profiles.Text) (open, closed bool, err error) {
	switch setting.Value {
	case "", "open", "closed":
		return setting.Value == "open", setting.Value == "closed", nil
	}
	return false, false, setting.Origin.Errorf("write open or closed")
}
