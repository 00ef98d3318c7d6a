package sbpl

import (
	"strconv"
	"strings"
)

// operations are the names of one or more Seatbelt operations, with spaces between.
type operations string

// filter is one condition of a rule, as text. A rule applies if any of its filters matches.
type filter string

// writer builds a profile's text, one rule to a line.
type writer struct {
	text       strings.Builder
	parameters []Parameter
	// names holds each parameter's name, by its value.
	names map[string]string
	// logged is the modifier that puts the run's tag on a denial.
	logged string
}

func newWriter(tag string) *writer {
	w := &writer{names: map[string]string{}, logged: ` (with message "` + tag + `")`}
	w.text.WriteString("(version 1)\n")
	return w
}

// allow writes nothing for an empty list, which Seatbelt would take for "everywhere".
func (w *writer) allow(what operations, where ...filter) {
	if len(where) > 0 {
		w.rule("allow", what, where, "")
	}
}

func (w *writer) deny(what operations, where filter) {
	w.rule("deny", what, []filter{where}, w.logged)
}

func (w *writer) allowEverywhere(what operations) { w.rule("allow", what, nil, "") }
func (w *writer) denyEverywhere(what operations)  { w.rule("deny", what, nil, w.logged) }

func (w *writer) rule(action string, what operations, where []filter, modifier string) {
	w.text.WriteString("(" + action + " " + string(what))
	for _, f := range where {
		w.text.WriteString(" " + string(f))
	}
	w.text.WriteString(modifier + ")\n")
}

// literal matches path alone.
func (w *writer) literal(path string) filter { return "(literal " + w.parameter(path) + ")" }

// subpath matches path and all beneath it.
func (w *writer) subpath(path string) filter { return "(subpath " + w.parameter(path) + ")" }

// prefix matches every path whose spelling begins with start.
func (w *writer) prefix(start string) filter { return "(prefix " + w.parameter(start) + ")" }

// parameter keeps a path out of the text, where a quote in a file's name would
// let the agent that made the file write its own rules.
func (w *writer) parameter(path string) filter {
	name, known := w.names[path]
	if !known {
		name = "P" + strconv.Itoa(len(w.parameters))
		w.names[path] = name
		w.parameters = append(w.parameters, Parameter{name, path})
	}
	return filter(`(param "` + name + `")`)
}

// each makes one filter for each value.
func each[T string | uint16](values []T, match func(T) filter) []filter {
	filters := make([]filter, len(values))
	for i, value := range values {
		filters[i] = match(value)
	}
	return filters
}
