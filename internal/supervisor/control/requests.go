package control

import (
	"context"
	"encoding/json"
)

// This file has the requests that take one reply. Each makes a connection of its own.

// Grant adds to the sandbox.
func (a Address) Grant(ctx context.Context, more Grant) error {
	_, err := a.request(ctx, request{Verb: grant, Grant: more})
	return err
}

// Revoke takes hosts away.
func (a Address) Revoke(ctx context.Context, hosts []string) error {
	_, err := a.request(ctx, request{Verb: revoke, Hosts: hosts})
	return err
}

// Footprint asks a run what it can reach by now. Package roster decodes the answer.
func (a Address) Footprint(ctx context.Context) (json.RawMessage, error) {
	answer, err := a.request(ctx, request{Verb: footprint})
	return answer.Footprint, err
}

// Publish serves a port inside on the host's loopback, and returns the host's port.
func (a Address) Publish(ctx context.Context, ports string) (uint16, error) {
	answer, err := a.request(ctx, request{Verb: publish, Ports: ports})
	return answer.Port, err
}

// ProfileFile returns the canonical path of the file that grants are saved to.
func (a Address) ProfileFile(ctx context.Context) (string, error) {
	answer, err := a.request(ctx, request{Verb: profileFile})
	return answer.Path, err
}

func (a Address) request(ctx context.Context, asked request) (reply, error) {
	line, err := a.Open()
	if err != nil {
		return reply{}, err
	}
	return line.askOnce(ctx, asked)
}
