// Sdktypes writes the SDKs' types for a profile, from its JSON Schema. Run it with `go generate ./sdk`.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/profiles"
)

const header = "Code generated from profiles/profile.schema.json by `go generate ./sdk`. DO NOT EDIT."

// schema is as much of JSON Schema as the profile's uses.
type schema struct {
	Description          string
	Type                 any    // a name, or a list of them
	Ref                  string `json:"$ref"`
	Enum, Required       []string
	Items                *schema
	Properties           map[string]schema
	AdditionalProperties json.RawMessage // false, or a schema
	Definitions          map[string]schema
}

func (s schema) typeNames() (names []string) {
	if name, isOne := s.Type.(string); isOne {
		return []string{name}
	}
	list, _ := s.Type.([]any)
	for _, name := range list {
		// YAML's null stands for a key without a value, which a program has no reason to write.
		if name != "null" {
			names = append(names, fmt.Sprint(name))
		}
	}
	return names
}

type field struct {
	key, typeName, description string
	required                   bool
}

// language says how to spell types. The formats take one type.
type language struct {
	file, preamble         string
	scalars                map[string]string
	literal, list, mapping string
	declare                func(name string, fields []field) string
}

// generator declares each object before the first one that uses it, as Python needs.
type generator struct {
	language
	definitions map[string]schema
	declared    map[string]bool
	text        strings.Builder
}

func (g *generator) typeOf(s schema, name string) string {
	if s.Ref != "" {
		defined := filepath.Base(s.Ref)
		return g.typeOf(g.definitions[defined], pascalCase(defined)+"Entry")
	}
	var choices []string
	for _, value := range s.Enum {
		choices = append(choices, strconv.Quote(value))
	}
	if len(choices) > 0 {
		return g.enum(choices)
	}
	for _, kind := range s.typeNames() {
		choices = append(choices, g.typeOfKind(s, kind, name))
	}
	return strings.Join(choices, " | ")
}

func (g *generator) enum(values []string) string {
	if g.literal == "" {
		return strings.Join(values, " | ")
	}
	return fmt.Sprintf(g.literal, strings.Join(values, ", "))
}

func (g *generator) typeOfKind(s schema, kind, name string) string {
	switch {
	case kind == "array":
		return fmt.Sprintf(g.list, g.typeOf(*s.Items, name))
	case kind == "object" && s.Properties == nil:
		var values schema
		check(json.Unmarshal(s.AdditionalProperties, &values))
		return fmt.Sprintf(g.mapping, g.typeOf(values, name))
	case kind == "object":
		g.declareObject(s, name)
		return name
	}
	return g.scalars[kind]
}

func (g *generator) declareObject(s schema, name string) {
	if g.declared[name] {
		return
	}
	g.declared[name] = true
	var fields []field
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		property := s.Properties[key]
		typeName := g.typeOf(property, pascalCase(key))
		fields = append(fields, field{key, typeName, property.Description, slices.Contains(s.Required, key)})
	}
	g.text.WriteString(g.declare(name, fields))
}

func pascalCase(key string) (name string) {
	for word := range strings.SplitSeq(key, "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

var typescript = language{
	file:     "typescript/src/profile.ts",
	preamble: "// " + header + "\n",
	scalars:  map[string]string{"string": "string", "boolean": "boolean", "number": "number", "integer": "number"},
	list:     "readonly (%s)[]",
	mapping:  "Readonly<Record<string, %s>>",
	declare: func(name string, fields []field) string {
		text := "\nexport interface " + name + " {\n"
		for _, f := range fields {
			if f.description != "" {
				text += "  /** " + strings.ReplaceAll(f.description, "*/", `*\/`) + " */\n"
			}
			if !f.required {
				f.key += "?"
			}
			text += "  " + f.key + ": " + strings.ReplaceAll(f.typeName, "(string)", "string") + ";\n"
		}
		return text + "}\n"
	},
}

// A TypedDict is declared by a call, since a class cannot have a key such as "pass".
var python = language{
	file: "python/carrel/profile.py",
	preamble: "# " + header + "\n# ruff: noqa: UP013\n\n" +
		"from collections.abc import Mapping, Sequence\nfrom typing import Literal, TypedDict\n",
	scalars: map[string]string{"string": "str", "boolean": "bool", "number": "float", "integer": "int"},
	literal: "Literal[%s]",
	list:    "Sequence[%s]",
	mapping: "Mapping[str, %s]",
	declare: func(name string, fields []field) string {
		text := fmt.Sprintf("\n%s = TypedDict(\n    %q,\n    {\n", name, name)
		for _, f := range fields {
			if f.description != "" {
				text += "        # " + f.description + "\n"
			}
			text += fmt.Sprintf("        %q: %s,\n", f.key, f.typeName)
		}
		return text + "    },\n    total=False,\n)\n"
	},
}

// The argument is the folder of the SDKs.
func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: sdktypes FOLDER")
	}
	var root schema
	check(json.Unmarshal([]byte(profiles.JSONSchema()), &root))
	for _, l := range []language{typescript, python} {
		g := generator{language: l, definitions: root.Definitions, declared: map[string]bool{}}
		g.typeOf(root, "Profile")
		file := filepath.Join(os.Args[1], l.file)
		check(os.MkdirAll(filepath.Dir(file), 0o755))
		check(os.WriteFile(file, []byte(l.preamble+g.text.String()), 0o644))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
