package sandbox

import (
	"encoding/json"

	"github.com/carrel-sandbox/carrel/internal/tools/check"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// footprint answers `carrel check --running`.
func (r *run) footprint() json.RawMessage {
	site := check.Site{SharedLoopback: r.backend.SharedLoopback}
	if r.backend.Mountless {
		site.Private = private.Name(r.id)
	}
	encoded, _ := json.Marshal(check.Of(r.now(), site)) // it is plain data
	return encoded
}
