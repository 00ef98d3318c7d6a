//go:build linux && libseccomp

package seccomp

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/seccomp/internal/rules"
)

// machine returns a function that runs a program on one system call.
func machine(t *testing.T, program []byte) func(arch, number uint32, args ...uint64) int {
	raw := make([]bpf.RawInstruction, len(program)/unix.SizeofSockFilter)
	if _, err := binary.Decode(program, binary.LittleEndian, raw); err != nil {
		t.Fatal(err)
	}
	instructions, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return func(arch, number uint32, args ...uint64) int {
		// This machine loads words as big-endian.
		var data [64]byte
		binary.BigEndian.PutUint32(data[0:], number)
		binary.BigEndian.PutUint32(data[4:], arch)
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[16+8*i:], uint32(arg))
			binary.BigEndian.PutUint32(data[20+8*i:], uint32(arg>>32))
		}
		verdict, err := vm.Run(data[:])
		if err != nil {
			t.Fatal(err)
		}
		return verdict
	}
}

// Verdicts are compared and not bytes, which differ between versions of libseccomp.
func TestTheCommittedFiltersAreCurrent(t *testing.T) {
	args := []uint64{unix.TIOCSTI, unix.TIOCLINUX, 1<<32 | unix.TIOCSTI}
	for bit := range 34 {
		args = append(args, 1<<bit, uint64(bit))
	}
	for _, filter := range rules.All() {
		for goarch, arch := range map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64} {
			committed, err := Filter(filter.Name).Program(goarch)
			fresh, compileErr := filter.Compile(goarch)
			if err != nil || compileErr != nil {
				t.Fatal(err, compileErr)
			}
			got, want := machine(t, committed), machine(t, fresh)
			for number := range uint32(500) {
				for i := range 3 * len(args) {
					var call [3]uint64
					call[i%3] = args[i/3]
					if got(arch, number, call[:]...) != want(arch, number, call[:]...) {
						t.Fatalf("%s for %s differs at call %d; run go generate ./seccomp", filter.Name, goarch, number)
					}
				}
			}
			const setns64, setnsARM = 308, 268
			setns := map[string]uint32{"amd64": setns64, "arm64": setnsARM}[goarch]
			isWall := Filter(filter.Name) == Namespaces || Filter(filter.Name) == Shared
			if isWall && got(arch, setns, 0, 0) != unix.SECCOMP_RET_ERRNO|int(unix.EPERM) ||
				got(unix.AUDIT_ARCH_I386, 1, 0, 0) != unix.SECCOMP_RET_KILL_PROCESS {
				t.Errorf("%s for %s allows setns, or another ABI", filter.Name, goarch)
			}
		}
	}
}
