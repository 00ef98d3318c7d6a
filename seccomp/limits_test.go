//go:build linux && libseccomp

package seccomp

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheMarkingLimitAndTheLimitsOfInitCannotBeChanged(t *testing.T) {
	const setrlimit, prlimit64 = 160, 302 // on amd64
	const refused, allowed = unix.SECCOMP_RET_ERRNO | int(unix.EPERM), unix.SECCOMP_RET_ALLOW
	const high = 1 << 32
	for filter, limits := range map[Filter]struct{ fixed, free uint64 }{
		Namespaces: {unix.RLIMIT_LOCKS, unix.RLIMIT_RTTIME},
		Shared:     {unix.RLIMIT_LOCKS, unix.RLIMIT_RTTIME},
		Nested:     {unix.RLIMIT_RTTIME, unix.RLIMIT_LOCKS},
	} {
		program, err := filter.Program("amd64")
		if err != nil {
			t.Fatal(err)
		}
		run := machine(t, program)
		for _, c := range []struct {
			number uint32
			args   []uint64
			want   int
		}{
			{setrlimit, []uint64{limits.fixed, 8}, refused},
			{setrlimit, []uint64{high | limits.fixed, 8}, refused},
			{setrlimit, []uint64{limits.free, 8}, allowed},
			{prlimit64, []uint64{0, limits.fixed, 8}, refused},
			{prlimit64, []uint64{0, high | limits.fixed, high}, refused},
			{prlimit64, []uint64{0, limits.fixed, 0, 8}, allowed},
			{prlimit64, []uint64{0, limits.free, 8}, allowed},
			{prlimit64, []uint64{1, unix.RLIMIT_NOFILE, 8}, refused},
			{prlimit64, []uint64{high | 1, unix.RLIMIT_NOFILE, high}, refused},
			{prlimit64, []uint64{1, unix.RLIMIT_NOFILE, 0, 8}, allowed},
		} {
			if got := run(unix.AUDIT_ARCH_X86_64, c.number, c.args...); got != c.want {
				t.Errorf("%s: call %d%x gave %#x, want %#x", filter, c.number, c.args, got, c.want)
			}
		}
	}
}
