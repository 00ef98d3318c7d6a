package limits

import "errors"

// kernelLimits is empty: macOS has nothing that bounds a process tree.
type kernelLimits struct{}

func (kernelLimits) stopListening() {}
func (kernelLimits) close() error   { return nil }

func (*Limiter) enclose([]Limit)           {}
func (*Limiter) releaseInit() error        { return nil }
func (*Limiter) addDeleted(*files, string) {}

func (*Limiter) apply(limit Limit) (Mechanism, error) {
	return "", Refusal{limit, errors.New("on macOS carrel holds only time and tmp"), "remove the key, or run carrel in a Linux virtual machine"}
}
