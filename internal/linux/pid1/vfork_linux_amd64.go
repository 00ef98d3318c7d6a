package pid1

const hasVfork = true

// vfork returns what the kernel does: 0, a pid, or an errno negated.
func vfork() (result int)
