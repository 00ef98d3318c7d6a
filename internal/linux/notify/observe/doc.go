// Package observe reports the paths and ports that a command uses, for --trace and learn.
// It enforces nothing, so a command that rewrites its memory can only mislead the report.
package observe
