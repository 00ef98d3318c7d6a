package limits

import (
	"cmp"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

const defaultDraftSize = 10 << 30

// ParseDraft returns limits.draft in bytes. Unlike the other limits it has a default, and package draft enforces it.
func ParseDraft(setting profiles.Text) (int64, error) {
	if setting == (profiles.Text{}) {
		return defaultDraftSize, nil
	}
	setting.Origin.Key = cmp.Or(setting.Origin.Key, "limits.draft")
	if amount := size(strings.TrimSpace(setting.Value)); amount >= 1<<20 && amount <= maxAmount {
		return int64(amount), nil
	}
	return 0, setting.Origin.Errorf("%.40q is not a limit; write a size of 1MiB or more, such as 512MiB or 20GiB, "+
		"or leave the key out", setting.Value)
}
