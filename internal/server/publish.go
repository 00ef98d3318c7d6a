package server

import "context"

type publishParams struct {
	inSandbox
	Ports string `json:"ports"`
}

func (h *held) publish(_ context.Context, params publishParams) (any, error) {
	port, err := h.Publish(params.Ports)
	return map[string]uint16{"host_port": port}, err
}
