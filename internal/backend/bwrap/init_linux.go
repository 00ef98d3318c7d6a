package bwrap

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/backend/namespaces"
	"github.com/carrel-sandbox/carrel/internal/linux/pid1"
	"github.com/carrel-sandbox/carrel/mount"
)

// initArgument tells carrel, or a program that embeds it, that bubblewrap has executed it as pid 1.
const initArgument = "carrel-init"

// orders are what init is told.
type orders struct {
	backend.Command
	Plan mount.Plan
}

// ordersFor copies what init needs, with every text quoted: JSON alone would
// change an argument that is not UTF-8.
func ordersFor(spec *backend.Spec) *orders {
	o := &orders{spec.Command, mount.Plan{
		Home: spec.Plan.Home, Nested: spec.Plan.Nested,
		Sockets: slices.Clone(spec.Plan.Sockets), ClosedSockets: spec.Plan.ClosedSockets, OpenSockets: spec.Plan.OpenSockets,
	}}
	o.Args, o.Env, o.Files = slices.Clone(o.Args), slices.Clone(o.Env), slices.Clone(o.Files)
	for _, step := range spec.Plan.Steps {
		o.Plan.Steps = append(o.Plan.Steps, mount.Step{Op: step.Op, Path: step.Path, IsFolder: step.IsFolder})
	}
	o.eachText(strconv.Quote)
	return o
}

func (o *orders) eachText(change func(string) string) {
	o.Dir, o.Program, o.Plan.Home = change(o.Dir), change(o.Program), change(o.Plan.Home)
	for _, list := range [][]string{o.Args, o.Env, o.Plan.Sockets} {
		for i := range list {
			list[i] = change(list[i])
		}
	}
	for i, step := range o.Plan.Steps {
		o.Plan.Steps[i].Path = change(step.Path)
	}
}

func (o *orders) encode() string {
	encoded, _ := json.Marshal(o) // these types always encode
	return string(encoded)
}

func unquote(quoted string) string {
	text, _ := strconv.Unquote(quoted)
	return text
}

// A package's init runs on the main thread, which is locked, and needs no hook in main.
func init() {
	if len(os.Args) != 2 || os.Args[1] != initArgument || os.Getpid() != 1 {
		return
	}
	var o orders
	file := os.NewFile(ordersFD, "orders")
	err := json.NewDecoder(file).Decode(&o)
	if file.Close(); err == nil && pauses(&o.Plan) {
		err = pause()
	}
	if err == nil {
		o.eachText(unquote)
		program := pid1.NewProgram(&o.Command, [2]int{controlFD, socketsFD}, 128)
		if err = namespaces.Furnish(program, &o.Plan, &o.Command); err == nil {
			err = program.Become(len(namespaces.GatewaySockets))
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}
