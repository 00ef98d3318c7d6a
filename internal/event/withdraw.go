package event

import "slices"

// Withdraw forgets the denials of a target that the command has since reached in another
// way, so that no hint blames them for a later failure. The log keeps them.
func (q *Queue) Withdraw(kind Kind, target string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.denials.recent = slices.DeleteFunc(q.denials.recent, func(d denial) bool {
		return d.Kind == kind && d.Target == target
	})
}
