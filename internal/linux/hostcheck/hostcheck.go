// Package hostcheck works out why a host refuses a sandbox, and what would fix that.
package hostcheck

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

// NamespacesOff reports whether the limit on user namespaces is zero. The kernel gives
// ENOSPC both then and when a higher limit has been reached.
func NamespacesOff() bool { return sysctl("user.max_user_namespaces") == "0" }

// NamespaceRemedy is for a host on which no user namespace can be made.
func NamespaceRemedy() string {
	switch {
	case os.Getenv("CARREL") != "":
		return "this is inside another carrel: set `nested: true` in that one's profile"
	case NamespacesOff():
		return "run `sysctl user.max_user_namespaces=15000` as root"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		return "run `sysctl kernel.unprivileged_userns_clone=1` as root"
	}
	return "user namespaces are refused here, most likely by a container's seccomp profile: " +
		"give Docker `--security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
		"--security-opt systempaths=unconfined`"
}

// RightsRemedy is for a host on which a user namespace can be made, but not used.
const RightsRemedy = "a security module strips user namespaces of their rights: " +
	"install the AppArmor profile that `carrel doctor` prints, " +
	"or in a container give Docker `--security-opt apparmor=unconfined`"

// ProcRemedy is for a host on which a fresh /proc cannot be mounted.
const ProcRemedy = "the container covers parts of /proc: " +
	"give Docker `--security-opt systempaths=unconfined`, or Podman `--security-opt unmask=ALL`"

const appArmorTemplate = `abi <abi/4.0>,
include <tunables/global>

profile carrel "%s" flags=(unconfined) {
  userns,
}
`

// AppArmorProfile lets one binary use user namespaces.
func AppArmorProfile(binary string) string {
	escaped := strings.NewReplacer(
		`\`, `\\`, `"`, `\"`, "\n", `\012`,
		"*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`, "^", `\^`,
	).Replace(binary)
	return fmt.Sprintf(appArmorTemplate, escaped)
}

// HasForeignProc is true where the numbers in /proc are not this process's, as inside a weak carrel.
func HasForeignProc() bool {
	self, _ := os.Readlink("/proc/self")
	return self != strconv.Itoa(os.Getpid())
}

// OwnsProc is true of the host's root. Even without capabilities, the owner of /proc
// can write /proc/sys, chmod any entry for the whole host, and read about the kernel's memory.
func OwnsProc() bool {
	var proc unix.Stat_t
	return unix.Stat("/proc", &proc) != nil || int(proc.Uid) == os.Geteuid()
}

// ProcRules says whether /proc must be read-only inside, and which of its files must be hidden.
func ProcRules() (readOnly bool, hidden []string) {
	hidden = []string{"keys"} // it lists the user's keys, whatever the namespace
	if !OwnsProc() {
		return false, hidden
	}
	return true, append(hidden, "allocinfo", "kpagecgroup", "kpagecount", "kpageflags",
		"pagetypeinfo", "slabinfo", "timer_list", "vmallocinfo")
}
