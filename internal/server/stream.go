package server

import (
	"context"
	"sync"
)

// maxBuffered is how much of a process's output waits for the client.
const maxBuffered = 256 << 10

// maxChunks bounds the pieces that it is in, when two streams take turns.
const maxChunks = 1024

type chunk struct {
	Stream string `json:"stream"`
	Data   []byte `json:"data"`
}

// output is what a process has written and the client has not read, in order.
type output struct {
	// drops makes a full buffer lose its oldest bytes. Otherwise the writer waits.
	drops bool

	mutex   sync.Mutex
	changed sync.Cond
	chunks  []chunk
	size    int
	dropped int
	ended   bool
}

func newOutput(drops bool) *output {
	o := &output{drops: drops}
	o.changed.L = &o.mutex
	return o
}

// stream is the io.Writer for one of the process's two.
type stream struct {
	*output
	name string
}

func (s stream) Write(data []byte) (int, error) {
	o := s.output
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for o.size > 0 && (o.size+len(data) > maxBuffered || len(o.chunks) == maxChunks) {
		if o.drops {
			o.dropOldest(max(o.size+len(data)-maxBuffered, 1))
		} else {
			o.changed.Wait()
		}
	}
	if last := len(o.chunks) - 1; last >= 0 && o.chunks[last].Stream == s.name {
		o.chunks[last].Data = append(o.chunks[last].Data, data...)
	} else {
		o.chunks = append(o.chunks, chunk{s.name, append([]byte(nil), data...)})
	}
	o.size += len(data)
	o.changed.Broadcast()
	return len(data), nil
}

// dropOldest drops up to count bytes of the first chunk.
func (o *output) dropOldest(count int) {
	first := &o.chunks[0]
	count = min(count, len(first.Data))
	first.Data = first.Data[count:]
	if len(first.Data) == 0 {
		o.chunks = o.chunks[1:]
	}
	o.size -= count
	o.dropped += count
}

// update makes a change and wakes whoever waits.
func (o *output) update(change func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	change()
	o.changed.Broadcast()
}

// end says that no more will be written.
func (o *output) end() { o.update(func() { o.ended = true }) }

// stopWaiting lets the last writes through when no one will read them.
func (o *output) stopWaiting() { o.update(func() { o.drops = true }) }

type readResult struct {
	Chunks  []chunk `json:"chunks"`
	Dropped int     `json:"dropped"`
	EOF     bool    `json:"eof"`
}

// take waits for output or for its end, and returns all that there is.
func (o *output) take(ctx context.Context) (readResult, error) {
	stop := context.AfterFunc(ctx, func() { o.update(func() {}) })
	defer stop()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for o.size == 0 && !o.ended {
		if ctx.Err() != nil {
			return readResult{}, context.Cause(ctx)
		}
		o.changed.Wait()
	}
	result := readResult{Chunks: append([]chunk{}, o.chunks...), Dropped: o.dropped, EOF: o.ended}
	o.chunks = nil
	o.size = 0
	o.dropped = 0
	o.changed.Broadcast()
	return result, nil
}
