package tree

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Copier copies a tree with its modes, times, hard links and an overlay's marks. It leaves out sockets
// and devices, and whatever is removed while it works.
type Copier struct {
	// Skip, if set, leaves paths out.
	Skip func(path string) bool
	// Copied, if set, hears of each file, folder and symlink, with its hash or its text.
	Copied func(path string, copied Info, content string)
	// Earlier, if set, is a copy of the same tree that began at the time EarlierAt, and that never
	// changes. Files that have not changed since are linked to it, and take no more space.
	Earlier   *Dir
	EarlierAt int64

	top *Dir
	// linked holds the first copy of each file that has several names.
	linked map[uint64]linkedFile
}

type linkedFile struct{ path, content string }

// Copy fills the empty folder to, which no one else may reach, with the contents of from.
func (c Copier) Copy(from, to *Dir) error {
	c.top = to
	c.linked = map[uint64]linkedFile{}
	return c.copyFolder(from, to, c.Earlier, "", 0)
}

func (c *Copier) copyFolder(from, to, earlier *Dir, path string, depth int) error {
	if depth == MaxDepth {
		return ErrTooDeep
	}
	self, err := from.Stat(".")
	if err != nil {
		return err
	}
	names, err := from.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		child := Join(path, name)
		if c.Skip != nil && c.Skip(child) {
			continue
		}
		if err := c.copyName(from, to, earlier, name, child, depth); err != nil {
			return err
		}
	}
	if from.Opaque() {
		if err := to.setOpaque(); err != nil {
			return err
		}
	}
	if from.lifted {
		self.Mode = from.mode
	}
	if err := to.SetModified(".", self.Modified); err != nil {
		return err
	}
	return unix.Fchmod(to.fd, self.Mode)
}

func (c *Copier) copyName(from, to, earlier *Dir, name, path string, depth int) error {
	info, err := from.Stat(name)
	var content string
	switch {
	case err != nil:
	case info.Kind == Folder:
		var source *Dir
		source, err = from.Dir(name)
		if err == nil {
			defer source.Close()
			return c.copySubfolder(source, to, earlier, name, path, depth)
		}
	case info.Kind == File:
		content, err = c.copyFile(from, to, earlier, name, path)
	case info.Kind == Link:
		content, err = from.Readlink(name)
		if err == nil {
			err = unix.Symlinkat(content, to.fd, name)
		}
	case info.Kind == Whiteout:
		err = to.MakeWhiteout(name)
	case info.isFIFO:
		err = to.makeFIFO(name, info.Mode&0o777)
	}
	if Gone(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot copy %s: %w", path, err)
	}
	return c.report(to, name, path, content)
}

func (c *Copier) copySubfolder(source, to, earlier *Dir, name, path string, depth int) error {
	if err := unix.Mkdirat(to.fd, name, 0o700); err != nil {
		return fmt.Errorf("cannot copy %s: %w", path, err)
	}
	target, err := to.Dir(name)
	if err != nil {
		return err
	}
	defer target.Close()
	if earlier != nil {
		earlier, _ = earlier.Dir(name) // if the folder is new, all of it is copied
		defer earlier.Close()
	}
	if err := c.copyFolder(source, target, earlier, path, depth+1); err != nil {
		return err
	}
	return c.report(to, name, path, "")
}

func (c *Copier) report(to *Dir, name, path, content string) error {
	if c.Copied == nil {
		return nil
	}
	info, err := to.Stat(name)
	if err == nil && info.Kind != Absent && info.Kind != Special {
		c.Copied(path, info, content)
	}
	return err
}

func (c *Copier) copyFile(from, to, earlier *Dir, name, path string) (hash string, err error) {
	source, info, err := from.File(name)
	if err != nil {
		return "", err
	}
	defer source.Close()
	if first, seen := c.linked[info.Inode]; seen && info.HardLinked {
		link := func(parent *Dir, firstName string) error { return unix.Linkat(parent.fd, firstName, to.fd, name, 0) }
		if c.top.At(first.path, link) == nil {
			return first.content, nil
		}
	}
	defer func() {
		if info.HardLinked && err == nil {
			c.linked[info.Inode] = linkedFile{path, hash}
		}
	}()
	if c.unchanged(info, earlier, name) && unix.Linkat(earlier.fd, name, to.fd, name, 0) == nil {
		return "", nil
	}
	target, cloned, err := to.clone(source, name)
	if err != nil {
		return "", err
	}
	defer target.Close()
	if !cloned {
		hash, err = Hash(source, info.Size, target)
	} else if c.Copied != nil {
		hash, err = Hash(target, info.Size, nil)
	}
	if err != nil {
		return "", err
	}
	if err := unix.Fchmod(int(target.Fd()), info.Mode&0o777); err != nil {
		return "", err
	}
	return hash, to.SetModified(name, info.Modified)
}

// unchanged goes by the inode's change time, and by size and modification time too, since renaming
// a folder brings other old files to a path.
func (c *Copier) unchanged(info Info, earlier *Dir, name string) bool {
	before, err := earlier.Stat(name)
	return err == nil && before.Kind == File && info.Changed < c.EarlierAt &&
		before.Size == info.Size && before.Modified == info.Modified && before.Mode == info.Mode
}

// SetModified sets the times of access and modification of name. It follows no symlink.
func (d *Dir) SetModified(name string, nanoseconds int64) error {
	modified := unix.NsecToTimespec(nanoseconds)
	return unix.UtimesNanoAt(d.fd, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}
