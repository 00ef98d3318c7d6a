package git

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Sources is what some config files, and those that they include, tell git to obey.
type Sources struct {
	// Included are the included files, whether or not they exist and their conditions hold now.
	Included []string
	// HookFolders are the values of core.hooksPath. A relative one starts where git runs the hook.
	HookFolders []string
	// Worktrees are the values of core.worktree.
	Worktrees []string
}

// User is whose git is meant.
type User struct {
	Home   string
	Getenv func(name string) string
}

// ConfigFiles returns the system's and the user's config files. Both the usual ones and those
// named in the environment count, since the user's other shells may have another environment.
func (u User) ConfigFiles() []string {
	files := []string{"/etc/gitconfig", u.Home + "/.gitconfig", u.Home + "/.config/git/config"}
	if u.Getenv == nil {
		return files
	}
	if folder := u.Getenv("XDG_CONFIG_HOME"); folder != "" {
		files = append(files, folder+"/git/config")
	}
	files = append(files, u.Getenv("GIT_CONFIG_SYSTEM"), u.Getenv("GIT_CONFIG_GLOBAL"))
	return slices.DeleteFunc(files, func(file string) bool { return !filepath.IsAbs(file) })
}

// ReadSources reads config files, and follows their includes.
func (u User) ReadSources(files ...string) Sources {
	// git bounds only the depth. A file that includes itself many times must not stall the start.
	const maxFiles = 1000
	var sources Sources
	queue := slices.Clone(files)
	for i := 0; i < min(len(queue), maxFiles); i++ {
		for _, setting := range ReadConfig(queue[i]).Settings {
			switch setting.Section + "." + setting.Name {
			case "include.path", "includeif.path":
				folder, _ := filepath.Split(queue[i])
				included := Join(folder, u.Expand(setting.Value))
				if len(queue) < maxFiles && !slices.Contains(queue, included) {
					queue = append(queue, included)
				}
			case "core.hookspath":
				// git appends a slash and the hook's name, so an empty value means the root.
				sources.HookFolders = append(sources.HookFolders, cmp.Or(u.Expand(setting.Value), "/"))
			case "core.worktree":
				sources.Worktrees = append(sources.Worktrees, setting.Value)
			}
		}
	}
	sources.Included = queue[len(files):]
	return sources
}

// Expand reads the prefixes that git allows in a setting that is a path.
func (u User) Expand(path string) string {
	path = strings.TrimPrefix(path, ":(optional)")
	if rest, found := strings.CutPrefix(path, "%(prefix)/"); found {
		return Join("/usr", rest)
	}
	rest, found := strings.CutPrefix(path, "~")
	if !found {
		return path
	}
	name, below, _ := strings.Cut(rest, "/")
	if name == "" {
		return Join(u.Home, below)
	}
	// An account that is not in the file comes from a directory service, and is most likely the user's own.
	return Join(cmp.Or(homeOf(name), u.Home), below)
}

func homeOf(account string) string {
	const nameField, homeField = 0, 5
	for line := range strings.Lines(Text("/etc/passwd")) {
		fields := strings.Split(line, ":")
		if len(fields) > homeField && fields[nameField] == account {
			return fields[homeField]
		}
	}
	return ""
}
