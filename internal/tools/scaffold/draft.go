// Package scaffold writes profiles for people to read and edit.
package scaffold

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// Draft is a profile that is to be written to a file.
type Draft struct {
	Title              string
	Extends            []string
	Name, Home         string
	Toolchains         bool
	Read, Write, Allow []Entry
	Set                []Variable
	// Notes end the file.
	Notes []string
	// HomeFiles are the texts of the files that the persistent home needs, by their paths in it.
	HomeFiles map[string]string
}

// Entry is an item of a list.
type Entry struct{ Value, Comment string }

// Variable is an entry of env.set.
type Variable struct{ Name, Value string }

// String quotes every value and escapes every comment, since some are a sandbox's text.
func (d Draft) String() string {
	var out strings.Builder
	comment := func(text string) string { return "# " + textutil.Escape(text) + "\n" }
	list := func(key string, entries []Entry) {
		if len(entries) > 0 {
			fmt.Fprintf(&out, "  %s:\n", key)
		}
		for _, entry := range entries {
			fmt.Fprintf(&out, "    - %q", entry.Value)
			if entry.Comment == "" {
				out.WriteString("\n")
			} else {
				out.WriteString(" " + comment(entry.Comment))
			}
		}
	}
	out.WriteString(comment(d.Title))
	if d.Name != "" {
		fmt.Fprintf(&out, "name: %q\n", d.Name)
	}
	quoted := make([]string, len(d.Extends))
	for i, base := range d.Extends {
		quoted[i] = strconv.Quote(base)
	}
	fmt.Fprintf(&out, "extends: [%s]\n", strings.Join(quoted, ", "))
	if d.Home != "" {
		fmt.Fprintf(&out, "home: %q %s", d.Home, comment("kept between runs, for caches and logins"))
	}
	if len(d.Read)+len(d.Write) > 0 {
		out.WriteString("filesystem:\n")
		if d.Toolchains {
			out.WriteString("  toolchains: true " + comment("the tools on your PATH"))
		}
		list("read", d.Read)
		list("write", d.Write)
	}
	if len(d.Allow) > 0 {
		out.WriteString("network:\n")
		list("allow", d.Allow)
	}
	if len(d.Set) > 0 {
		out.WriteString("env:\n  set:\n")
	}
	for _, variable := range d.Set {
		fmt.Fprintf(&out, "    %s: %q\n", variable.Name, variable.Value)
	}
	for _, note := range d.Notes {
		out.WriteString(comment(note))
	}
	return out.String()
}
