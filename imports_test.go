package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/carrel-sandbox/carrel/"

// A layer's packages may import those of the layers in uses, and any helper.
// A package belongs to the layer that names it, or else the nearest folder above it.
type layer struct{ packages, uses string }

// Data flows from profile to policy to plan to backend, and no import may point against it.
// docs/architecture.md has the same layers.
var layers = map[string]layer{
	"helpers": {packages: "caller fanout fsutil gvisor startup textutil jsontree event netns seccomp workspace/git " +
		"supervisor/tty linux/forkexec linux/hostcheck linux/landlock linux/startlimit"},
	"profile":  {"profiles", ""},
	"rules":    {"mount filter", "profile rules"},
	"services": {"workspace supervisor/control supervisor/limits supervisor/usage", "profile rules services"},
	"contract": {"backend", "rules services"},
	"policy":   {"policy", "profile rules services policy"},
	// Neither of these two sees a profile or the policy, and no backend sees another.
	"machinery": {"linux supervisor backend/namespaces backend/seatbelt/sbpl", "rules services contract machinery"},
	"backends":  {"backend/native backend/bwrap backend/landlock backend/seatbelt", "rules services contract machinery"},
	"api":       {"sandbox", "profile rules services contract policy machinery backends"},
	"server":    {"server", "profile services policy machinery api"},
	"tools":     {"tools", "profile rules services policy api tools"},
	// It runs a command through the API alone. Of the machinery it needs signals, to die by one.
	"cli": {"cli", "profile rules services policy machinery api server tools"},
	// What they do, a user's program can.
	"examples": {"examples", "profile api"},
}

func layerOf(importPath string) string {
	name := strings.TrimPrefix(strings.TrimPrefix(importPath, module), "internal/")
	for {
		for layerName, l := range layers {
			if slices.Contains(strings.Fields(l.packages), name) {
				return layerName
			}
		}
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 {
			return ""
		}
		name = name[:slash]
	}
}

func TestImportsFlowOneWay(t *testing.T) {
	for _, system := range []string{"linux", "darwin"} {
		list := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/...", "./examples/threads")
		list.Env = append(os.Environ(), "GOOS="+system)
		listed, err := list.Output()
		if err != nil || !strings.Contains(string(listed), module+"sandbox ") {
			t.Fatalf("go list gave %q, %v", listed, err)
		}
		for line := range strings.Lines(string(listed)) {
			if names := strings.Fields(line); strings.HasPrefix(line, module) {
				checkImports(t, system, names[0], names[1:])
			}
		}
	}
}

func checkImports(t *testing.T, system, importer string, imports []string) {
	own := layerOf(importer)
	if own == "" {
		t.Errorf("%s is in no layer; add it to one, here and in docs/architecture.md", importer)
		return
	}
	allowed := append(strings.Fields(layers[own].uses), "helpers")
	for _, imported := range imports {
		if other := layerOf(imported); strings.HasPrefix(imported, module) && !slices.Contains(allowed, other) {
			t.Errorf("on %s, %s (%s) imports %s (%s)", system, importer, own, imported, other)
		}
	}
}

// The tools (check, learn, init and srt) are no part of a sandbox, so an audit of one can leave them out.
// This is checked apart from the layers, so that a change to their table cannot allow it.
func TestNothingBelowTheCLIImportsTheTools(t *testing.T) {
	const tools = module + "internal/tools/"
	for _, system := range []string{"linux", "darwin"} {
		list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		list.Env = append(os.Environ(), "GOOS="+system)
		listed, err := list.Output()
		if err != nil || !strings.Contains(string(listed), " "+tools) {
			t.Fatalf("go list gave %q, %v", listed, err)
		}
		for line := range strings.Lines(string(listed)) {
			importer, imports, _ := strings.Cut(line, " ")
			if strings.Contains(imports, tools) && importer != module+"internal/cli" && !strings.HasPrefix(importer, tools) {
				t.Errorf("on %s, %s imports from internal/tools", system, importer)
			}
		}
	}
}
