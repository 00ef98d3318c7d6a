//go:build linux && !amd64

package writes

func legacySignatures() map[int]signature { return nil }
