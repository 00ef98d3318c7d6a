package control

import (
	"context"
	"encoding/json"
)

// Footprint asks a run what it can reach by now. Package apart reads the answer.
func (a Address) Footprint(ctx context.Context) (json.RawMessage, error) {
	answer, err := a.request(ctx, request{Verb: footprint})
	return answer.Footprint, err
}
