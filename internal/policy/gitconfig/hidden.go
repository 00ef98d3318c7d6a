package gitconfig

import (
	"path/filepath"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// ignoreHidden makes git ignore the hidden paths of the repository that the command starts in. `git add -A` would
// fail on an untracked one. usersPatterns is the caller's own ignore file.
func (g *generator) ignoreHidden(usersPatterns string) {
	if len(g.Hidden) == 0 {
		return
	}
	top := git.WorktreeOf(g.Workdir)
	gitDir := g.findGitFolder()
	var patterns strings.Builder
	for _, path := range g.Hidden {
		// Neither an ignore file nor a section's name can hold a line break.
		if gitDir != "" && fsutil.Beneath(path, top) && !strings.ContainsAny(gitDir+path, "\r\n") {
			name, _ := filepath.Rel(top, path)
			patterns.WriteString("/" + strings.ReplaceAll(fsutil.EscapeGlob(name), " ", `\ `) + "\n")
		}
	}
	if patterns.Len() == 0 {
		return
	}
	// In a conditional include, or the same names would be ignored in every other repository too.
	const ignoreFile, configFile = "/gitignore-denied", "/gitconfig-denied"
	g.addFile(ignoreFile, usersPatterns+"\n"+patterns.String())
	excludes := setting{Key: git.Key{Section: "core", Name: "excludesfile"}, value: private.OwnFolder + ignoreFile}
	g.addFile(configFile, settings{excludes}.text())
	g.set("includeif.gitdir:"+fsutil.EscapeGlob(gitDir)+".path", private.OwnFolder+configFile)
}
