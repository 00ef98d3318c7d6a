package sbpl

// machServices leaves out whatever would act for the command outside: the
// keychain, mDNSResponder, Launch Services, the pasteboard and preferences.
var machServices = []string{
	"com.apple.system.opendirectoryd.libinfo",    // users and groups
	"com.apple.system.opendirectoryd.membership", // who is in a group
	"com.apple.system.notification_center",       // libc's notice of a new time zone
	"com.apple.system.logger",
	"com.apple.logd",
	"com.apple.bsd.dirhelper", // confstr, by which the developer tools find their folders
	"com.apple.trustd.agent",  // Go verifies certificates through it
}

// The readable sysctls are an allow-list because kern.procargs2, which gives
// another process's arguments and environment, cannot be relied on to match a name.
var (
	sysctlNames = []string{
		"kern.argmax", "kern.bootargs", "kern.hostname", "kern.hv_vmm_present",
		"kern.maxfiles", "kern.maxfilesperproc", "kern.maxproc", "kern.ngroups",
		"kern.osproductversion", "kern.osrelease", "kern.ostype", "kern.osvariant_status", "kern.osversion",
		"kern.secure_kernel", "kern.tcsm_available", "kern.tcsm_enable", "kern.usrstack64", "kern.version",
		"kern.sysv.semmns", // Python's process pools ask how many semaphores there may be
		"machdep.ptrauth_enabled", "security.mac.lockdown_mode_state", "vm.loadavg",
	}
	sysctlPrefixes = []string{"hw.", "machdep.cpu.", "sysctl.", "kern.proc.pid.", "kern.proc.pgrp.", "net.routetable."}
)

// base writes the rules that name no path and no port.
func (w *writer) base() {
	w.denyEverywhere("default")
	// The default leaves some operations allowed.
	w.denyEverywhere("process-info* file-map-executable file-link nvram* iokit-get-properties")
	w.deny("mach-lookup", `(xpc-service-name-prefix "")`)
	// F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
	w.deny("system-fcntl", "(fcntl-command 80 110)")

	w.allowEverywhere("process-fork")
	w.allow("signal process-info*", "(target self)", "(target same-sandbox)")
	w.allowEverywhere("ipc-posix-sem ipc-posix-shm")
	w.allow("mach-lookup", named("global-name", machServices)...)
	w.allow("sysctl-read", named("sysctl-name", sysctlNames)...)
	w.allow("sysctl-read", named("sysctl-name-prefix", sysctlPrefixes)...)
	// Java asks about the processor through a sysctl that counts as a write.
	w.allow("sysctl-write", `(sysctl-name "kern.grade_cputype")`)
}

// named escapes nothing, so it is only for the constants of this file.
func named(kind string, names []string) []filter {
	return each(names, func(name string) filter { return filter("(" + kind + ` "` + name + `")`) })
}
