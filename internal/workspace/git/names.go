package git

// The protected names of git's. Each stands for its kin in submodules and worktrees too.
const (
	PointerName   = ".git"
	HooksName     = ".git/hooks"
	ConfigName    = ".git/config"
	CommonDirName = ".git/commondir"
)
