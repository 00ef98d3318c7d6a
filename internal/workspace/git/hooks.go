package git

import (
	"io"
	"strings"
)

// ManagerFiles returns the paths in a working tree that a hook runs or obeys because
// a hooks manager installed it. Each manager leaves its name in the hooks that it writes.
func ManagerFiles(hook string) []string {
	file, err := Open(hook)
	if err != nil {
		return nil
	}
	defer file.Close()
	const enough = 8 << 10
	start, _ := io.ReadAll(io.LimitReader(file, enough))
	text := string(start)

	var paths []string
	if strings.Contains(text, "pre-commit.com") || strings.Contains(text, "prek") {
		paths = append(paths, ".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml")
	}
	if strings.Contains(text, "lefthook") {
		paths = append(paths, ".lefthook", ".lefthook-local")
		for _, name := range []string{"lefthook", ".lefthook", ".config/lefthook"} {
			for _, extension := range []string{".yml", ".yaml", ".toml", ".json"} {
				paths = append(paths, name+extension, name+"-local"+extension)
			}
		}
	}
	if strings.Contains(text, "husky") {
		paths = append(paths, ".husky", ".huskyrc", ".huskyrc.json", ".huskyrc.js", "husky.config.js")
	}
	return paths
}
