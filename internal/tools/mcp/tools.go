package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// tool is what a model is told of a tool, and what carries it out.
type tool struct {
	name, description string
	readOnly          bool
	required          []string
	parameters        object
	run               func(s *session, ctx context.Context, args arguments) (string, error)
}

// arguments are those of all the tools. Each reads the ones that it lists.
type arguments struct {
	Command, Language, Code, Path, Content string
	Offset                                 int64
	Timeout                                float64 `json:"timeout_seconds"`
}

// tools is a function, so that the table costs other commands nothing at their start.
func tools() []tool {
	text := func(description string) object { return object{"type": "string", "description": description} }
	path := text("Absolute, or from the folder that the sandbox started in")
	timeout := object{"type": "number", "description": "When to kill it, with all that it started. The default is 120."}
	return []tool{{
		name: "run_command",
		description: "Run a shell command in the sandbox. The working directory, variables and functions are kept for " +
			"the next command. Its input is empty. End a server's command with & and send its output to a file.",
		required:   []string{"command"},
		parameters: object{"command": text("The command"), "timeout_seconds": timeout},
		run:        (*session).runCommand,
	}, {
		name:        "run_code",
		description: "Run a program in the sandbox, in a new interpreter, and return what it prints.",
		required:    []string{"language", "code"},
		parameters: object{
			"language":        object{"type": "string", "enum": []string{"python", "javascript"}},
			"code":            text("The whole program"),
			"timeout_seconds": timeout,
		},
		run: (*session).runCode,
	}, {
		name:        "read_file",
		description: "Read up to 64 KiB of a text file in the sandbox.",
		readOnly:    true,
		required:    []string{"path"},
		parameters:  object{"path": path, "offset": object{"type": "integer", "description": "The byte to start at"}},
		run:         (*session).readFile,
	}, {
		name:        "write_file",
		description: "Create or replace a text file in the sandbox, and make its missing folders.",
		required:    []string{"path", "content"},
		parameters:  object{"path": path, "content": text("All of the file")},
		run:         (*session).writeFile,
	}, {
		name:        "list_directory",
		description: "List a folder in the sandbox.",
		readOnly:    true,
		required:    []string{"path"},
		parameters:  object{"path": path},
		run:         (*session).listDirectory,
	}}
}

func descriptions() (all []object) {
	for _, t := range tools() {
		all = append(all, object{
			"name": t.name, "description": t.description, "annotations": object{"readOnlyHint": t.readOnly},
			"inputSchema": object{
				"type": "object", "properties": t.parameters, "required": t.required, "additionalProperties": false,
			},
		})
	}
	return all
}

func findTool(name string) (tool, bool) {
	all := tools()
	i := slices.IndexFunc(all, func(t tool) bool { return t.name == name })
	if i < 0 {
		return tool{}, false
	}
	return all[i], true
}

// call checks the arguments first: a file must not be emptied because a model misspelt "content".
func (t tool) call(ctx context.Context, s *session, raw json.RawMessage) (string, error) {
	var given map[string]json.RawMessage
	_ = json.Unmarshal(raw, &given) // What is no object lacks the required arguments.
	for name := range given {
		if t.parameters[name] == nil {
			return "", fmt.Errorf("%s has no argument %.80q", t.name, name)
		}
	}
	for _, name := range t.required {
		if given[name] == nil || bytes.Equal(given[name], []byte("null")) {
			return "", fmt.Errorf("%s needs the argument %q", t.name, name)
		}
	}
	var args arguments
	if err := json.Unmarshal(raw, &args); err != nil {
		return "", fmt.Errorf("an argument of %s has the wrong type: %w", t.name, err)
	}
	return t.run(s, ctx, args)
}
