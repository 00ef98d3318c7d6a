package tree

// minimumSpace is what any name counts for, so that a million empty files are not free.
const minimumSpace = 512

// Usage is how much a tree holds.
type Usage struct {
	// Files counts all but folders.
	Files int `json:"files"`
	// Bytes is the space on the disk. A file with several names counts once.
	Bytes int64 `json:"bytes"`
}

// Add adds other to u.
func (u *Usage) Add(other Usage) {
	u.Files += other.Files
	u.Bytes += other.Bytes
}

// Measure returns the usage of name and all beneath it. Only what changed after the time since counts.
func (d *Dir) Measure(name string, since int64) (Usage, error) {
	m := measurer{since: since, seen: map[uint64]bool{}}
	err := m.visit(d, name, 0)
	return m.Usage, err
}

type measurer struct {
	Usage
	since int64
	seen  map[uint64]bool
}

func (m *measurer) visit(parent *Dir, name string, depth int) error {
	info, err := parent.Stat(name)
	if err != nil || info.Kind == Absent {
		return err
	}
	if info.Changed > m.since {
		m.count(info)
	}
	if info.Kind != Folder {
		return nil
	} else if depth == MaxDepth {
		return ErrTooDeep
	}
	dir, err := parent.Dir(name)
	if Gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	for i := 0; i < len(names) && err == nil; i++ {
		err = m.visit(dir, names[i], depth+1)
	}
	return err
}

func (m *measurer) count(info Info) {
	if info.Kind != Folder {
		m.Files++
	}
	if info.Kind == File && info.HardLinked {
		if m.seen[info.Inode] {
			info.Space = 0
		}
		m.seen[info.Inode] = true
	}
	m.Bytes += max(info.Space, minimumSpace)
}
