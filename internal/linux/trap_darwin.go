package linux

import "errors"

// CanTrapWrites says why the supervisor cannot make writes for a command on this host.
func CanTrapWrites() error { return errors.New("this is not Linux") }
