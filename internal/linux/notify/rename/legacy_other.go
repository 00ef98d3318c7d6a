//go:build linux && !amd64

package rename

func legacyCalls() []int { return nil }
