//go:build !cgo

package main

import "github.com/carrel-sandbox/carrel/internal/linux/forkexec/child"

// Built without cgo, this program forks only in the ways that OmitMemory allows.
func init() { child.OmitMemory = true }
