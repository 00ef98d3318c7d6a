package policy

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

// account is the caller, who is the only user inside.
type account struct {
	uid, gid          int
	name, group, home string
}

// spareHome serves a caller with no home of their own, as in many containers.
const spareHome = "/tmp/home"

func accountOf(who Caller) account {
	a := account{uid: who.UID, gid: who.GID, name: "agent", group: "agent", home: who.Getenv("HOME")}
	if found, err := user.LookupId(strconv.Itoa(a.uid)); err == nil {
		a.name = found.Username
		a.home = cmp.Or(a.home, found.HomeDir)
	} else if name := who.Getenv("USER"); name != "" && name != "root" {
		a.name = name // the account is in LDAP or the like
	}
	if found, err := user.LookupGroupId(strconv.Itoa(a.gid)); err == nil {
		a.group = found.Name
	}
	a.home = usableHome(a.home)
	return a
}

// homeOf is the home of accountOf, but looks the account up only if HOME does not say.
func homeOf(who Caller) string {
	if home := who.Getenv("HOME"); home != "" {
		return usableHome(home)
	}
	return accountOf(who).home
}

func usableHome(home string) string {
	home = filepath.Clean(home)
	if !filepath.IsAbs(home) || home == "/" || strings.HasPrefix(home, "/dev/null") {
		return spareHome
	}
	return home
}

// etcFiles tell programs who and where they are, and nothing about the host.
func (a account) etcFiles() []mount.File {
	field := strings.NewReplacer(":", "_", "\n", "_").Replace
	passwd := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", field(a.name), a.uid, a.gid, field(a.home))
	group := fmt.Sprintf("%s:x:%d:\n", field(a.group), a.gid)
	// Every other user's files appear to be nobody's.
	const nobody = 65534
	if a.uid != nobody {
		passwd += "nobody:x:65534:65534::/nonexistent:/bin/false\n"
	}
	if a.gid != nobody {
		group += "nogroup:x:65534:\n"
	}
	return []mount.File{
		{Path: "/etc/passwd", Text: passwd},
		{Path: "/etc/group", Text: group},
		{Path: "/etc/hosts", Text: "127.0.0.1 localhost " + private.Hostname + "\n::1 localhost ip6-localhost\n"},
		{Path: "/etc/resolv.conf", Text: "nameserver " + filter.NameServer + "\nsearch .\n"},
	}
}

// sshSettings copies the files that ssh includes, where they are granted. Inside,
// root's files appear to be nobody's, and ssh refuses to start over that.
func (a account) sshSettings(files *mount.Policy) []mount.File {
	const included = "/etc/ssh/ssh_config.d"
	if a.uid == 0 || !files.Read(included).Allowed {
		return nil
	}
	var copies []mount.File
	paths, _ := filepath.Glob(included + "/*.conf")
	for _, path := range paths {
		if verdict := files.Read(path); verdict.Allowed && !files.BeneathWriteGrant(verdict.Path) {
			if text, err := os.ReadFile(path); err == nil {
				copies = append(copies, mount.File{Path: path, Text: string(text)})
			}
		}
	}
	return copies
}
