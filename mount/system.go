package mount

import (
	"runtime"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// System is an operating system.
type System int

// The systems whose own files are known.
const (
	Linux System = iota + 1
	MacOS
)

// linuxPaths is what ordinary programs need. /etc is never granted whole: root
// can read /etc/shadow without any capability, and npmrc, pip.conf, gitconfig
// and settings.xml are world-readable yet hold tokens.
var linuxPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/nix/store", "/gnu/store", "/run/current-system",
	"/sys/devices/system/cpu",

	"/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release", "/etc/debian_version",
	"/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
	"/etc/localtime", "/etc/timezone", "/etc/locale.alias",
	"/etc/inputrc", "/etc/terminfo", "/etc/fonts", "/etc/mime.types",
	"/etc/manpath.config", "/etc/man_db.conf", "/etc/man.conf", "/etc/groff",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf",
	"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/pki/ca-trust/extracted",
	"/etc/pki/java", "/etc/crypto-policies", "/etc/gnutls/config",
	"/etc/ca-certificates/extracted", "/etc/ca-certificates/trust-source",
	"/etc/java*", "/etc/python3*", "/etc/maven/m2.conf", "/etc/maven/logging",
	"/etc/R/Renviron", "/etc/R/ldpaths", "/etc/R/Makeconf", "/etc/ImageMagick*", "/etc/mono",
	"/etc/texmf", "/var/lib/texmf", "/var/lib/gems", "/var/lib/ghc",

	"/usr/etc/nsswitch.conf", "/usr/etc/services", "/usr/etc/protocols",
}

// macOSPaths leaves /System itself out, since it holds the data volume.
var macOSPaths = []string{
	"/usr", "/bin", "/sbin",
	"/System/Library", "/System/Cryptexes", "/System/iOSSupport", "/System/Volumes/Preboot/Cryptexes",
	"/Library/Apple", "/Library/Developer/CommandLineTools", "/Library/Preferences/Logging",
	// /usr/bin/git and its kin ask xcrun, which loads Xcode's frameworks and checks that its licence was accepted.
	"/Applications/Xcode*.app", "/Library/Developer/PrivateFrameworks", "/Library/Preferences/com.apple.dt.Xcode.plist",
	"/Library/Frameworks/Python.framework", "/Library/Java/JavaVirtualMachines",
	"/var/db/dyld", "/var/db/timezone", "/var/db/xcode_select_link", "/var/select",
	"/etc/localtime", "/etc/ssl", "/etc/passwd", "/etc/hosts", "/etc/services", "/etc/protocols",
}

// settingsInUsr hold the same token files as /etc.
var settingsInUsr = []string{"/usr/etc", "/usr/local/etc"}

// imagineMacOS lets a plan for macOS be shown elsewhere, with the paths that a Mac has.
func (h host) imagineMacOS() {
	for _, path := range macOSPaths {
		for folderPath := range descent(onMacOS(path)) {
			if h.lstat(folderPath).err != nil && !strings.Contains(folderPath, "*") {
				h[folderPath] = facts{kind: folder}
			}
		}
	}
}

// onMacOS follows the links that a Mac has in its root, on a host that lacks them.
func onMacOS(path string) string {
	if runtime.GOOS != "darwin" && (fsutil.Within(path, "/etc") || fsutil.Within(path, "/var")) {
		return "/private" + path
	}
	return path
}

var systemOrigin = profiles.Origin{Key: "filesystem.system"}

func (s System) rules() []Rule {
	if s == 0 {
		return nil
	}
	systemPaths := map[System][]string{Linux: linuxPaths, MacOS: macOSPaths}[s]
	rules := make([]Rule, 0, len(systemPaths)+len(settingsInUsr))
	for _, path := range systemPaths {
		if s == MacOS {
			path = onMacOS(path)
		}
		rule := Rule{Effect: Read, Path: path, Presence: Optional, Origin: systemOrigin, builtIn: true}
		if strings.Contains(path, "*") {
			rule.Glob = path
		}
		rules = append(rules, rule)
	}
	for _, path := range settingsInUsr {
		rules = append(rules,
			Rule{Effect: DenyRead, Path: path, Presence: Optional, Origin: systemOrigin, builtIn: true})
	}
	return rules
}
