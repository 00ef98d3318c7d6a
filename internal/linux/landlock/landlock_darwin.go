package landlock

// Version is 0: this kernel has no Landlock.
func Version() ABI { return 0 }
