package broker

import (
	"maps"
	"slices"
	"sync"
)

// recent is a map that forgets its oldest keys. The broker is not told when the
// command closes a socket, so nothing else would bound what it remembers.
type recent[K comparable, V any] struct {
	mutex   sync.Mutex
	entries map[K]V
	order   []K
}

// put returns the values that it pushed out.
func (r *recent[K, V]) put(key K, value V, limit int) (evicted []V) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.entries == nil {
		r.entries = map[K]V{}
	}
	if _, known := r.entries[key]; !known {
		r.order = append(r.order, key)
	}
	r.entries[key] = value
	for len(r.order) > limit {
		oldest := r.order[0]
		r.order = r.order[1:]
		evicted = append(evicted, r.entries[oldest])
		delete(r.entries, oldest)
	}
	return evicted
}

func (r *recent[K, V]) has(key K) bool {
	_, known := r.get(key)
	return known
}

func (r *recent[K, V]) take(key K) (V, bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	value, known := r.entries[key]
	if known {
		delete(r.entries, key)
		r.order = slices.DeleteFunc(r.order, func(k K) bool { return k == key })
	}
	return value, known
}

func (r *recent[K, V]) get(key K) (V, bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	value, known := r.entries[key]
	return value, known
}

func (r *recent[K, V]) values() []V {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Collect(maps.Values(r.entries))
}

func (r *recent[K, V]) isEmpty() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return len(r.entries) == 0
}
