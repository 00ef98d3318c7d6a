//go:build linux && !amd64

package observe

func legacyPathArgs() map[int][]pathArg { return nil }
