package control

import (
	"cmp"
	"slices"
	"strings"
)

// Address is where one run listens.
type Address struct{ Name, Run string }

func (a Address) socket() string { return place() + a.Run + "-" + a.Name }

// Matches reports whether the run has this name, in any letter case, or this id.
func (a Address) Matches(nameOrRun string) bool {
	return a.Run == nameOrRun || strings.EqualFold(a.Name, nameOrRun)
}

// addresses returns every run that seems to listen. Only a connection proves it.
func addresses() ([]Address, error) {
	sockets, err := listening()
	var all []Address
	for _, socket := range sockets {
		if run, name, ok := strings.Cut(socket, "-"); ok {
			all = append(all, Address{name, run})
		}
	}
	return all, err
}

func sorted(all []Address) []Address {
	slices.SortFunc(all, func(a, b Address) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Run, b.Run)) })
	return slices.Compact(all)
}
