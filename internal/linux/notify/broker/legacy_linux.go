//go:build linux && !amd64

package broker

import "github.com/carrel-sandbox/carrel/internal/linux/notify"

func legacyChanges() map[int]change { return nil }

func legacyDeviceCalls() map[int]pathCall { return nil }

func (*Broker) registerLegacy(notify.Handlers) {}

func legacyLookups() []int { return nil }
