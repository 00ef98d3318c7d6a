//go:build linux && !amd64

package notify

func olderChangeFor(int32) (change, bool) { return change{}, false }

func olderUsesOf(int32) []use { return nil }
