// Package program finds a command as the shell inside the sandbox would, and explains why one cannot be run.
package program

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/profiles"
)

// ErrNotExecutable is for a command that exists but that the kernel will not run.
var ErrNotExecutable = errors.New("not executable")

// failure says why a command cannot be run. It wraps exec.ErrNotFound or ErrNotExecutable.
type failure struct {
	kind    error
	message string
}

func (f failure) Error() string { return f.message }
func (f failure) Unwrap() error { return f.kind }

func notFound(name, cause string) error { return failure{exec.ErrNotFound, name + ": " + cause} }

// Lookup is the place from which a command is looked up.
type Lookup struct {
	Policy *policy.Policy
	// Dir is the command's working directory. If empty, it is the policy's.
	Dir string
	// Path is the command's PATH. If empty, it is the policy's.
	Path string
	// Inside, if set, returns the mode of the file that a path leads to in a running sandbox.
	// Earlier commands may have put programs there that the host does not have.
	Inside func(path string) (fs.FileMode, error)
}

// isOwn reports whether the sandbox's file at a path may be another than the host's.
func (l Lookup) isOwn(path string) bool {
	return l.Inside != nil && (!l.readable(path) || l.Policy.Files.Write(l.absolute(path)).Overlaid)
}

// modeOnHost and modeInside return ModeIrregular if there is no such file.
func (l Lookup) modeOnHost(path string) fs.FileMode {
	info, err := os.Stat(l.absolute(path))
	if err != nil {
		return fs.ModeIrregular
	}
	return info.Mode()
}

func (l Lookup) modeInside(path string) fs.FileMode {
	if l.isOwn(path) {
		mode, err := l.Inside(l.absolute(path))
		if err != nil {
			return fs.ModeIrregular
		}
		return mode
	}
	if mode, inDraft := l.Policy.DraftMode(l.absolute(path)); inDraft {
		return mode
	}
	if mode, isKept := l.Policy.KeptMode(l.absolute(path)); isKept {
		return mode
	}
	if mode := l.modeOnHost(path); mode != fs.ModeIrregular && l.readable(path) {
		return mode
	}
	return fs.ModeIrregular
}

// Find returns the file that name stands for. notice is set if the caller's own shell would have run another file.
func (l Lookup) Find(name string) (program, notice string, err error) {
	if strings.Contains(name, "/") {
		return name, "", nil
	}
	outside := l.search(name, l.Policy.Caller.Path(), l.modeOnHost)
	isHidden := outside != "" && !l.readable(outside)
	program = l.search(name, filepath.SplitList(cmp.Or(l.Path, l.Policy.Path)), l.modeInside)
	switch {
	case program != "" && isHidden:
		return program, fmt.Sprintf("running %s, because %s", program, l.whyHidden(outside)), nil
	case program != "":
		return program, "", nil
	case isHidden:
		return "", "", notFound(name, "not found inside: "+l.whyHidden(outside))
	}
	return "", "", notFound(name, "command not found")
}

// search returns the first executable of that name, or else the first file, for the kernel to refuse, or else "".
func (l Lookup) search(name string, folders []string, modeOf func(path string) fs.FileMode) string {
	fallback := ""
	for _, folder := range folders {
		candidate := fsutil.Join(cmp.Or(folder, "."), name)
		mode := modeOf(candidate)
		if mode == fs.ModeIrregular || mode.IsDir() {
			continue
		}
		if mode&0o111 != 0 {
			return candidate
		}
		fallback = cmp.Or(fallback, candidate)
	}
	return fallback
}

func (l Lookup) absolute(path string) string {
	return fsutil.Join(cmp.Or(l.Dir, l.Policy.Workdir), path)
}

func (l Lookup) readable(path string) bool { return l.Policy.Files.Read(l.absolute(path)).Allowed }

// whyHidden names the rule that denies a program, or the folders that it needs.
func (l Lookup) whyHidden(path string) string {
	verdict := l.Policy.Files.Read(l.absolute(path))
	if verdict.Rule != (profiles.Origin{}) {
		return fmt.Sprintf("%s is denied by %s", verdict.Path, verdict.Rule)
	}
	// The verdict stops at the first symlink that is missing inside. Its target is needed too.
	folders := []string{filepath.Dir(verdict.Path)}
	target, err := filepath.EvalSymlinks(l.absolute(path))
	if err == nil && target != verdict.Path && !l.readable(target) {
		folders = append(folders, filepath.Dir(target))
	}
	// A program in PREFIX/bin usually needs PREFIX/lib.
	prefix, last := filepath.Split(folders[len(folders)-1])
	if last == "bin" && !fsutil.Within(l.Policy.Home, filepath.Clean(prefix)) {
		if _, err := os.Stat(prefix + "lib"); err == nil {
			folders = append(folders, prefix+"lib")
		}
	}
	needed := strings.Join(slices.Compact(folders), " and ")
	return fmt.Sprintf("%s is not granted; add %s to filesystem.read", verdict.Path, needed)
}

// ExplainExec turns the kernel's refusal to execute a program into its likely cause. errno alone does not tell:
// some backends give EACCES or EPERM for a file that others make absent.
func (l Lookup) ExplainExec(program string, errno syscall.Errno) error {
	_, inDraft := l.Policy.DraftMode(l.absolute(program))
	_, isKept := l.Policy.KeptMode(l.absolute(program))
	if (inDraft || isKept || l.isOwn(program)) && l.modeInside(program) != fs.ModeIrregular {
		if errno == syscall.ENOENT {
			return notFound(program, "its interpreter or its loader does not exist inside")
		}
		return cannotExecute(program, errno)
	}
	_, err := os.Stat(l.absolute(program))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return notFound(program, errors.Unwrap(err).Error())
	}
	if !l.readable(program) {
		return notFound(program, "not found inside: "+l.whyHidden(program))
	}
	if interpreter := interpreterOf(l.absolute(program)); interpreter != "" {
		if _, err := os.Stat(l.absolute(interpreter)); err != nil {
			return notFound(program, fmt.Sprintf("its interpreter %q does not exist", interpreter))
		}
		if !l.readable(interpreter) {
			return notFound(program, "its interpreter "+l.whyHidden(interpreter))
		}
	}
	if errno == syscall.ENOENT {
		return notFound(program, "its loader is not granted; set filesystem.system, "+
			"or add the loader to filesystem.read")
	}
	return cannotExecute(program, errno)
}

func cannotExecute(program string, errno syscall.Errno) error {
	return failure{ErrNotExecutable, fmt.Sprintf("%s: cannot execute: %v", program, errno)}
}

// interpreterOf returns the program that a script's first line names, or "".
func interpreterOf(path string) string {
	// Non-blocking, in case the agent has put a FIFO there by now.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	start := make([]byte, 256)
	n, _ := file.ReadAt(start, 0) // a short file is no error here
	line, _, _ := strings.Cut(string(start[:n]), "\n")
	command, isScript := strings.CutPrefix(line, "#!")
	if !isScript {
		return ""
	}
	interpreter, _, _ := strings.Cut(strings.TrimLeft(command, " \t"), " ")
	return interpreter
}
