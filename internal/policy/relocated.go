package policy

import (
	"os"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
)

// This file is for a backend without mounts, where /tmp and the real home folder are
// closed. It redirects the programs that go there whatever HOME and TMPDIR say.

func relocations(site Site) map[string]string {
	variables := map[string]string{"TMPPREFIX": site.Temporary + "/zsh", "TMUX_TMPDIR": site.Temporary}
	// Where this folder exists, gpg insists on it for its sockets, unless its home is not spelled as the default.
	if _, err := os.Stat("/run/user/" + strconv.Itoa(os.Getuid())); err == nil {
		variables["GNUPGHOME"] = site.Home + "/./.gnupg"
	}
	return variables
}

func (p *Policy) relocateJava(env Environment, site Site) {
	const name = "JAVA_TOOL_OPTIONS"
	options := []string{javaProperty("user.home", site.Home), javaProperty("java.io.tmpdir", site.Temporary)}
	// Debian's Maven stops at a settings.xml that it can see and not read.
	if private.MirrorsMaven(p.Plan) {
		options = append(options, javaProperty("maven.conf", site.Own+private.MavenMirror))
	}
	// The profile's own options come last, and so they win.
	variable := env[name]
	if variable.Value != "" {
		options = append(options, variable.Value)
	}
	variable.Value = strings.Join(options, " ")
	env[name] = variable
}

// javaProperty quotes as the JVM reads: it knows both kinds of quotes, and no escapes.
func javaProperty(name, value string) string {
	if strings.ContainsAny(value, " \t\n\v\f\r'\"") {
		value = "'" + strings.ReplaceAll(value, "'", `'"'"'`) + "'"
	}
	return "-D" + name + "=" + value
}
