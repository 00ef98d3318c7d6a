package tree

import "golang.org/x/sys/unix"

// Kind is what a name stands for. Its values are stored in drafts.
type Kind string

// The kinds.
const (
	Absent Kind = ""
	File   Kind = "file"
	Folder Kind = "folder"
	Link   Kind = "link"
	// Whiteout is how an overlay's upper folder records a deletion.
	Whiteout Kind = "whiteout"
	// Special is a FIFO, a socket or a device.
	Special Kind = "special"
)

// Stamp changes whenever a file does. No program can set the Changed time.
type Stamp struct {
	Inode uint64 `json:"inode"`
	Size  int64  `json:"size"`
	// Modified and Changed are mtime and ctime, in nanoseconds.
	Modified int64 `json:"modified"`
	Changed  int64 `json:"changed"`
}

// Info describes a name.
type Info struct {
	Kind Kind
	// Mode has the permissions and the setuid, setgid and sticky bits.
	Mode uint32
	Stamp
	// Space is what it takes on the disk, in bytes.
	Space        int64
	Owner, Group int
	// HardLinked means that it has other names too.
	HardLinked bool
	isFIFO     bool
}

func infoOf(stat *unix.Stat_t) Info {
	info := Info{
		Kind:       Special,
		Mode:       uint32(stat.Mode) & 0o7777, //nolint:unconvert,nolintlint // it is narrower on macOS
		Stamp:      Stamp{Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()},
		Space:      stat.Blocks * 512,
		Owner:      int(stat.Uid),
		Group:      int(stat.Gid),
		HardLinked: stat.Nlink > 1,
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		info.Kind = File
	case unix.S_IFDIR:
		info.Kind = Folder
	case unix.S_IFLNK:
		info.Kind = Link
	case unix.S_IFIFO:
		info.isFIFO = true
	case unix.S_IFCHR:
		if stat.Rdev == 0 {
			info.Kind = Whiteout
		}
	}
	return info
}

// The attributes that an overlay mounted with userxattr keeps in its upper folder.
const (
	opaqueAttribute = "user.overlay.opaque"
	originAttribute = "user.overlay.origin"
)

// Opaque reports whether a folder of an overlay's upper layer hides the lower folder of its name.
func (d *Dir) Opaque() bool {
	value := make([]byte, 2)
	size, err := unix.Fgetxattr(d.fd, opaqueAttribute, value)
	return err == nil && size == 1 && value[0] == 'y'
}

// setOpaque makes Opaque true.
func (d *Dir) setOpaque() error { return unix.Fsetxattr(d.fd, opaqueAttribute, []byte("y"), 0) }

// CopiedUp reports whether a file of an overlay's upper layer began as a copy of a lower file.
func (d *Dir) CopiedUp(name string) bool {
	file, _, err := d.File(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.Fgetxattr(int(file.Fd()), originAttribute, nil)
	return err == nil
}
