package native

import "github.com/carrel-sandbox/carrel/internal/backend"

var newFull, newWeak func(*backend.Spec) (backend.Sandbox, error)
