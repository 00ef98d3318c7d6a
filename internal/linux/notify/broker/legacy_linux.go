//go:build linux && !amd64

package broker

func legacyChanges() map[int]change { return nil }
