//go:build linux && libseccomp

package seccomp

import (
	"testing"

	"golang.org/x/sys/unix"
)

// Some kernels refuse this themselves, so an end-to-end test could not tell.
func TestASharedNetworkTakesNoSourceRouteAndNoLateConnection(t *testing.T) {
	const setsockopt = 54 // on amd64
	program, err := Shared.Program("amd64")
	if err != nil {
		t.Fatal(err)
	}
	run := machine(t, program)
	for option, want := range map[[2]uint64]int{
		{unix.IPPROTO_IPV6, unix.IPV6_RTHDR}:          unix.SECCOMP_RET_ERRNO | int(unix.EPERM),
		{unix.IPPROTO_IP, unix.IP_OPTIONS}:            unix.SECCOMP_RET_ERRNO | int(unix.EPERM),
		{unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT}: unix.SECCOMP_RET_ERRNO | int(unix.EOPNOTSUPP),
		{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY}:         unix.SECCOMP_RET_ALLOW,
		{unix.IPPROTO_TCP, unix.TCP_NODELAY}:          unix.SECCOMP_RET_ALLOW,
	} {
		if got := run(unix.AUDIT_ARCH_X86_64, setsockopt, 3, option[0], option[1]); got != want {
			t.Errorf("option %d gave %#x, want %#x", option, got, want)
		}
	}
}
