package sandbox

import (
	"encoding/json"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
)

// footprint answers `carrel check --running`.
func (r *run) footprint() json.RawMessage {
	site := footprint.Site{SharedLoopback: r.backend.SharedLoopback}
	if r.backend.Mountless {
		site.Private = r.policy.Scratch(r.id)
	}
	encoded, _ := json.Marshal(footprint.Of(r.now(), site)) // it is plain data
	return encoded
}
