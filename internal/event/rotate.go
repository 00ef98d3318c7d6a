package event

import (
	"io"
	"os"
)

// rotating writes to whichever file has the log's path.
type rotating struct {
	file       *os.File
	info       os.FileInfo
	mayReopen  func() error
	cannotOpen func(error)
}

// Reopening takes over a file from Open, and opens its path anew once the file has been renamed or removed.
// If mayReopen or the opening fails, it tells cannotOpen and keeps to the old file, so that no record is lost.
func Reopening(file *os.File, mayReopen func() error, cannotOpen func(error)) io.WriteCloser {
	info, err := file.Stat()
	if _, isDescriptor := Descriptor(file.Name()); isDescriptor || err != nil || !info.Mode().IsRegular() {
		return file
	}
	return &rotating{file, info, mayReopen, cannotOpen}
}

func (r *rotating) Write(line []byte) (int, error) {
	if named, err := os.Lstat(r.file.Name()); err != nil || !os.SameFile(named, r.info) {
		if err := r.reopen(); err != nil {
			r.cannotOpen(err)
		}
	}
	return r.file.Write(line)
}

func (r *rotating) reopen() error {
	if err := r.mayReopen(); err != nil {
		return err
	}
	file, err := Open(r.file.Name())
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return err
	}
	r.file.Close()
	r.file = file
	r.info = info
	return nil
}

func (r *rotating) Close() error { return r.file.Close() }
