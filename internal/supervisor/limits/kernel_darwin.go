package limits

import "errors"

// kernelLimits is empty: macOS has nothing that bounds a process tree.
type kernelLimits struct{}

func (kernelLimits) stopListening() {}
func (kernelLimits) close() error   { return nil }

func (*Limiter) makeCgroups([]Limit)            {}
func (*Limiter) limitShares()                   {}
func (*Limiter) admit(uint64, int) error        { return nil }
func (*Limiter) listenForOOM()                  {}
func (*Limiter) addDeleted(*files, string)      {}
func (*Limiter) writtenByCommand(string) shares { return shares{} }

// hasProcesses cannot tell what a command has left in the background.
func (*Limiter) hasProcesses() bool { return true }

func (*Limiter) applyInKernel(limit Limit) (Mechanism, error) {
	return "", Refusal{
		Limit:  limit,
		Cause:  errors.New("on macOS carrel enforces only time and tmp"),
		Remedy: "remove the key, or run carrel in a Linux virtual machine",
	}
}

// SharesFor returns nil, since there are no namespaces to bound.
func SharesFor([]Limit, bool) *Shares { return nil }

// hostMemory returns 0, so that HintsFor gives no hint of a limit on memory. None is enforced here.
func hostMemory() int64 { return 0 }
