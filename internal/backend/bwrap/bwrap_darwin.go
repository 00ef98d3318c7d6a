package bwrap

import "github.com/carrel-sandbox/carrel/internal/backend"

var newBox func(*backend.Spec) (backend.Box, error)
