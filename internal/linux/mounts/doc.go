// Package mounts turns the steps of a mount plan into system calls.
//
// A neighbour may be renaming folders and planting links at this very moment.
// So each of the host's paths is opened once, refusing every link, and mounted
// by its descriptor. Names are created only in the sandbox's own tmpfs, starting
// from that mount's descriptor.
package mounts
