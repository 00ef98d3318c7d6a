// Package save adds entries to the lists of a profile's file, and leaves every other byte as it was.
package save

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unicode/utf16"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// maxSize is more than any profile that can be loaded.
const maxSize = 16 << 20

// Entry is one item for a list such as network.allow.
type Entry struct{ Section, Key, Value string }

// File is a profile that is open for changes. It is locked against other users of this package.
type File struct {
	file     *os.File
	original []byte
	// text is original in UTF-8, and encode turns such text back.
	text   string
	encode func(string) []byte
}

// Open opens and locks a profile's file.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.read(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) read() error {
	if info, err := f.file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return errors.New("it is not a profile's file")
	}
	err := lock(f.file)
	if err != nil {
		return err
	}
	f.original, err = io.ReadAll(f.file)
	if err != nil {
		return err
	}
	plain, err := textutil.ToUTF8(f.original)
	if err != nil {
		return err
	}
	f.text = string(plain)
	for _, encode := range encodings() {
		if bytes.Equal(encode(f.text), f.original) {
			f.encode = encode
			return nil
		}
	}
	return errors.New("its encoding is damaged; save it as UTF-8")
}

// lock gives up after a while, since any agent that can read the file can lock it too.
func lock(file *os.File) error {
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
	}
	return errors.New("another process keeps it locked")
}

// encodings are the inverses of textutil.ToUTF8.
func encodings() (all []func(string) []byte) {
	for _, mark := range []string{"", "\ufeff"} {
		all = append(all, func(text string) []byte { return []byte(mark + text) })
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			all = append(all, func(text string) []byte {
				encoded, _ := binary.Append(nil, order, utf16.Encode([]rune(mark+text))) // a []uint16 always encodes
				return encoded
			})
		}
	}
	return all
}

// Check says why Add would fail, and changes nothing.
func (f *File) Check(entries ...Entry) error {
	_, err := f.with(entries)
	return err
}

func (f *File) with(entries []Entry) (text string, err error) {
	text = f.text
	for _, entry := range entries {
		text, err = insert(text, entry)
		if err != nil {
			return "", fmt.Errorf("%s: %w; add %q to %s.%s by hand",
				f.Name(), err, entry.Value, entry.Section, entry.Key)
		}
	}
	return text, nil
}

// Add writes the file with the entries that it lacks. It can be called once.
//
// The file is changed in place. A new one renamed over it would shed the read-only
// mount that keeps running agents from writing their own profile.
func (f *File) Add(entries ...Entry) error {
	text, err := f.with(entries)
	if err != nil || text == f.text {
		return err
	}
	changed := f.encode(text)
	// The file grows by blank lines first, so that a full disk cannot leave it cut short.
	padding := bytes.Repeat([]byte("\n"), len(changed)-len(f.original))
	if _, err := f.file.WriteAt(padding, int64(len(f.original))); err != nil {
		return errors.Join(err, f.file.Truncate(int64(len(f.original))))
	}
	if _, err := f.file.WriteAt(changed, 0); err != nil {
		return err
	}
	return f.file.Sync()
}

// Close releases the lock.
func (f *File) Close() error { return f.file.Close() }

// Name is the path that Open was given.
func (f *File) Name() string { return f.file.Name() }
