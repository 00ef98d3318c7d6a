package mount

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's own bound on the links in one look-up.
const maxLinks = 40

type kind uint8

const (
	absent kind = iota
	folder
	regular
	symlink
	socket
	special
)

// facts is what the host holds at one canonical path.
type facts struct {
	kind       kind
	executable bool
	hardLinked bool
	linkText   string
	err        error
}

type link struct{ path, text string }

// resolution is the result of looking up one spelling of a path.
type resolution struct {
	// path is canonical as far as it exists.
	path string
	facts
	// links are those that were followed, in order.
	links []link
	// left are the folders that ".." led out of.
	left []string
	// barrier is the folder that could not be searched, if err is EACCES.
	barrier string
	// dangling is the link that the spelling ends in, if it leads nowhere.
	dangling string
}

// host looks paths up, asking the kernel about each only once.
type host map[string]facts

func (h host) lstat(path string) facts {
	if known, ok := h[path]; ok {
		return known
	}
	var found facts
	var stat unix.Stat_t
	found.err = unix.Lstat(path, &stat)
	if found.err == nil {
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			found.kind = folder
		case unix.S_IFREG:
			found = facts{kind: regular, executable: stat.Mode&0o111 != 0, hardLinked: stat.Nlink > 1}
		case unix.S_IFLNK:
			found.kind = symlink
			found.linkText, found.err = os.Readlink(path)
		case unix.S_IFSOCK:
			found.kind = socket
		default:
			found.kind = special
		}
	}
	h[path] = found
	return found
}

// resolve follows spelling as the kernel would, and notes each link on the way.
func (h host) resolve(spelling string) resolution {
	r := resolution{path: "/", facts: facts{kind: folder}}
	rest := spelling
	lastLink := ""
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch {
		case name == "" || name == ".":
			continue
		case name == ".." && r.kind == folder:
			r.left = append(r.left, r.path)
			r.path = parent(r.path)
			continue
		}
		next := child(r.path, name)
		found := h.lstat(next)
		if found.kind == symlink && len(r.links) == maxLinks {
			found.err = unix.ELOOP
		}
		switch {
		case found.err != nil:
			if errors.Is(found.err, unix.EACCES) {
				r.barrier = r.path
			}
			r.path = path.Join(next, rest)
			r.facts = facts{err: found.err}
			r.dangling = lastLink
			return r
		case found.kind == symlink:
			r.links = append(r.links, link{next, found.linkText})
			if lastLink == "" && strings.Trim(rest, "/") == "" {
				lastLink = next
			}
			rest = found.linkText + "/" + rest
			if rest[0] == '/' {
				r.path = "/"
			}
		default:
			r.path = next
			r.facts = found
		}
	}
	return r
}
