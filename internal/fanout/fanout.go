// Package fanout does many things that mostly wait, a bounded number at once.
package fanout

import "sync"

// Each calls do with every item and its index, at most atOnce at a time, and returns when all calls have.
func Each[T any](items []T, atOnce int, do func(i int, item T)) {
	var calls sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i, item := range items {
		slots <- struct{}{}
		calls.Go(func() {
			defer func() { <-slots }()
			do(i, item)
		})
	}
	calls.Wait()
}
