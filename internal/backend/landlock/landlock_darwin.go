package landlock

import "github.com/carrel-sandbox/carrel/internal/backend"

var newSandbox func(*backend.Spec) (backend.Sandbox, error)
