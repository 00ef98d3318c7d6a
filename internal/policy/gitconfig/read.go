package gitconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

const (
	systemConfig = "/etc/gitconfig"
	// maxFiles bounds the caller's config files with all that they include. It also ends a cycle.
	maxFiles = 100
)

// reader reads the caller's config files.
type reader struct {
	Request
	settings settings
	files    int
}

// readUsers returns the system's and the user's settings, as git would have them in the working directory. It leaves
// out the repository's own, which git inside reads itself.
func readUsers(request Request) settings {
	r := reader{Request: request}
	if !git.IsTrue(r.Caller.Getenv("GIT_CONFIG_NOSYSTEM")) {
		r.read(cmp.Or(r.Caller.Getenv("GIT_CONFIG_SYSTEM"), r.systemFile()))
	}
	if global := r.Caller.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		r.read(global)
	} else {
		r.read(r.xdgFile("config"))
		r.read(r.Home + "/.gitconfig")
	}
	return r.settings
}

// systemFile knows that a git outside /usr, such as Homebrew's or conda's, has an etc of its own.
func (r Request) systemFile() string {
	if program := r.Files.TrustedProgram("git", r.Caller.Path()); program != "" {
		own := filepath.Join(program, "../../etc/gitconfig")
		if _, err := os.Stat(own); err == nil {
			return own
		}
	}
	return systemConfig
}

func (r Request) xdgFile(name string) string {
	return cmp.Or(r.Caller.Getenv("XDG_CONFIG_HOME"), r.Home+"/.config") + "/git/" + name
}

func (r Request) expand(path string) string { return git.User{Home: r.Home}.Expand(path) }

func (r *reader) read(file string) {
	r.files++
	if r.files > maxFiles {
		return
	}
	file = fsutil.Join(r.Workdir, file)
	folder, _ := filepath.Split(file)
	for _, s := range git.ReadConfig(file).Settings {
		r.settings = append(r.settings, setting{Key: s.Key, value: s.Value, file: file})
		if s.Name == "path" && r.includes(s.Key, file) {
			r.read(fsutil.Join(folder, r.expand(s.Value)))
		}
	}
}

// includes reports whether a section of a file is an include that applies.
func (r *reader) includes(section git.Key, file string) bool {
	if section.Section != "includeif" {
		return section.Section == "include" && section.Subsection == ""
	}
	gitDir := r.findGitFolder()
	if gitDir == "" {
		return false
	}
	if pattern, ok := strings.CutPrefix(section.Subsection, "hasconfig:remote.*.url:"); ok {
		config := git.ReadConfig(git.CommonFolder(gitDir) + "/config")
		return slices.ContainsFunc(config.Settings, func(s git.Setting) bool {
			return s.Section == "remote" && s.Name == "url" && wildmatch(pattern, s.Value)
		})
	}
	switch condition, pattern, _ := strings.Cut(section.Subsection, ":"); condition {
	case "gitdir":
		return wildmatch(r.folderPattern(pattern, file), gitDir)
	case "gitdir/i":
		return wildmatch(strings.ToLower(r.folderPattern(pattern, file)), strings.ToLower(gitDir))
	case "onbranch":
		branch, onBranch := strings.CutPrefix(git.Text(gitDir+"/HEAD"), "ref: refs/heads/")
		return onBranch && wildmatch(withContents(pattern), branch)
	}
	return false
}

// findGitFolder returns the canonical git folder of the working directory, or "".
func (r Request) findGitFolder() string {
	top := git.WorktreeOf(r.Workdir)
	if top == "" {
		return ""
	}
	gitDir, _ := filepath.EvalSymlinks(git.FolderOf(top))
	return gitDir
}

// folderPattern completes the pattern of a gitdir condition in a file.
func (r *reader) folderPattern(pattern, file string) string {
	canonical := func(path string) string {
		resolved, _ := filepath.EvalSymlinks(path)
		return cmp.Or(resolved, path)
	}
	switch {
	case strings.HasPrefix(pattern, "~/"):
		pattern = fsutil.EscapeGlob(canonical(r.Home)) + pattern[1:]
	case strings.HasPrefix(pattern, "./"):
		pattern = fsutil.EscapeGlob(filepath.Dir(canonical(file))) + pattern[1:]
	case !strings.HasPrefix(pattern, "/"):
		pattern = "**/" + pattern
	}
	return withContents(pattern)
}

// withContents lets a pattern that ends in a slash match all beneath it.
func withContents(pattern string) string {
	if strings.HasSuffix(pattern, "/") {
		return pattern + "**"
	}
	return pattern
}

// wildmatch matches as git does.
func wildmatch(pattern, text string) bool {
	matched, _ := doublestar.Match(git.Glob(pattern), text) // a bad pattern matches nothing
	return matched
}
