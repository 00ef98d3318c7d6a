package native

import "github.com/carrel-sandbox/carrel/internal/backend"

var (
	newFull, newWeak backend.Builder
	preforkFull      func() (backend.Builder, func())
)
