//go:build linux && libseccomp

package rules

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Architectures are the values of GOARCH that filters are compiled for.
var Architectures = []string{"amd64", "arm64"}

// Compile returns the filter as an array of struct sock_filter. Any other ABI,
// such as i386 or x32, kills the process, since its numbers mean other calls.
func (f Filter) Compile(goarch string) ([]byte, error) {
	filter, err := emptyFilter(goarch)
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	for _, r := range f.rules {
		if r.goarch != "" && r.goarch != goarch {
			continue
		}
		for _, name := range r.calls {
			call, err := libseccomp.GetSyscallFromName(name)
			if err == nil {
				err = filter.AddRuleConditional(call, r.action, r.when)
			}
			if err != nil {
				return nil, fmt.Errorf("rule for %s: %w", name, err)
			}
		}
	}
	program, err := export(filter)
	if err != nil {
		return nil, err
	}
	prefix, err := refuseNewerCalls(f.lastReviewed)
	return append(prefix, program...), err
}

func emptyFilter(goarch string) (*libseccomp.ScmpFilter, error) {
	arch, err := libseccomp.GetArchFromString(goarch)
	if err != nil {
		return nil, err
	}
	filter, err := libseccomp.NewFilter(libseccomp.ActAllow)
	if err != nil {
		return nil, err
	}
	const binaryTree = 2
	for _, err := range []error{
		filter.RemoveArch(libseccomp.ArchNative), filter.AddArch(arch),
		filter.SetBadArchAction(libseccomp.ActKillProcess), filter.SetOptimize(binaryTree),
	} {
		if err != nil {
			return nil, err
		}
	}
	return filter, nil
}

func export(filter *libseccomp.ScmpFilter) ([]byte, error) {
	fd, err := unix.MemfdCreate("bpf", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "bpf")
	defer file.Close()
	if err := filter.ExportBPF(file); err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, 1<<16))
}

// refuseNewerCalls makes every call that the rules were not reviewed against
// look absent. libseccomp cannot say "above this number".
func refuseNewerCalls(lastReviewed uint32) ([]byte, error) {
	const x32Bit = 0x4000_0000
	instructions, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 0, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Bit, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: lastReviewed, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	})
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.LittleEndian, instructions)
}
