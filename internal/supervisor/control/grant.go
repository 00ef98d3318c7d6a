package control

import "context"

// Locate is Find, for a caller that has several requests for one run.
func Locate(nameOrRun string) (Address, error) {
	found, err := Find(nameOrRun)
	if err != nil {
		return Address{}, err
	}
	found.conn.Close()
	return found.Address, nil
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
	c, err := a.Open()
	if err != nil {
		return reply{}, err
	}
	return c.askOnce(ctx, asked)
}
