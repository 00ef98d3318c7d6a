package commits

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// maxInflated bounds the loose objects of one draft, uncompressed.
const maxInflated = 4 << 30

// Import copies a commit, and what it needs, from the folder .git in draft to the repository. It
// changes no ref. quarantine is the path of a temporary folder, which it makes.
//
// All the draft's objects go to a quarantine first, where git works their names out anew. Only those
// that the commit needs leave it, and only if git's checks pass.
func (r Repository) Import(draft *tree.Dir, commit, quarantine string) error {
	if err := r.makeQuarantine(quarantine); err != nil {
		return err
	}
	quarantined := func(stdin io.Reader, stdout io.Writer, args ...string) error {
		c := r.git(args...)
		c.env = append(c.env, "GIT_OBJECT_DIRECTORY="+quarantine)
		c.stdin, c.stdout = stdin, stdout
		return c.run()
	}
	addPack := func(pack io.Reader) error { return quarantined(pack, nil, "index-pack", "--stdin") }
	packs, loose, err := r.newObjectFiles(draft)
	if err != nil {
		return err
	}
	for _, pack := range packs {
		if err := withFile(draft, pack, addPack); err != nil {
			return err
		}
	}
	packLoose := func(pack io.Writer) error { return writePack(pack, draft, loose, hashOf(commit)) }
	if err := pipe(packLoose, addPack); err != nil {
		return err
	}
	var needed bytes.Buffer
	err = quarantined(nil, &needed, "rev-list", "--objects", "--no-object-names", commit, "--not", "--all")
	if err != nil {
		return err
	}
	return pipe(
		func(pack io.Writer) error { return quarantined(&needed, pack, "pack-objects", "--quiet", "--stdout") },
		func(pack io.Reader) error {
			receive := r.git("index-pack", "--stdin", "--strict")
			receive.stdin = pack
			return receive.run()
		})
}

// makeQuarantine makes an empty folder of objects, through which git also finds the repository's.
func (r Repository) makeQuarantine(path string) error {
	for _, folder := range []string{path, path + "/info", path + "/pack"} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			return err
		}
	}
	return os.WriteFile(path+"/info/alternates", []byte(r+"/objects\n"), 0o600)
}

// pipe runs write and read together. If both fail, the reader's error comes first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	reader, writer := io.Pipe()
	written := make(chan error)
	go func() {
		err := write(writer)
		writer.Close()
		written <- err
	}()
	err := read(reader)
	reader.Close()
	return errors.Join(err, <-written)
}

func hashOf(commit string) hash.Hash {
	if len(commit) == 2*sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// newObjectFiles lists the draft's packs and loose objects, less those that the host has by the same name.
func (r Repository) newObjectFiles(draft *tree.Dir) (packs, loose []string, err error) {
	folders, err := list(draft, "objects", tree.Folder)
	for i := 0; i < len(folders) && err == nil; i++ {
		var names []string
		names, err = list(draft, "objects/"+folders[i], tree.File)
		for _, name := range names {
			path := "objects/" + folders[i] + "/" + name
			if _, err := os.Lstat(string(r) + "/" + path); err == nil {
				continue
			}
			if folders[i] == "pack" && strings.HasPrefix(name, "pack-") && strings.HasSuffix(name, ".pack") {
				packs = append(packs, path)
			} else if isObjectID(folders[i] + name) {
				loose = append(loose, path)
			}
		}
	}
	return packs, loose, err
}

func list(draft *tree.Dir, path string, kind tree.Kind) (names []string, err error) {
	err = draft.At(".git/"+path, func(parent *tree.Dir, name string) error {
		dir, err := parent.Dir(name)
		if err != nil {
			return err
		}
		defer dir.Close()
		names, err = dir.Names()
		names = slices.DeleteFunc(names, func(name string) bool {
			info, _ := dir.Stat(name)
			return info.Kind != kind
		})
		return err
	})
	if tree.Gone(err) {
		return nil, nil
	}
	return names, err
}

// writePack writes loose objects as a pack, in the format of gitformat-pack(5).
func writePack(pack io.Writer, draft *tree.Dir, loose []string, checksum hash.Hash) error {
	const version = 2
	w := packWriter{out: bufio.NewWriter(io.MultiWriter(pack, checksum)), allowed: maxInflated}
	w.deflater, _ = zlib.NewWriterLevel(w.out, zlib.BestSpeed) // the level is valid
	_, _ = w.out.WriteString("PACK")                           // Flush reports a failure
	_ = binary.Write(w.out, binary.BigEndian, []uint32{version, uint32(len(loose))})
	for _, path := range loose {
		if err := withFile(draft, path, w.add); err != nil {
			return fmt.Errorf("the draft's .git/%s: %w", path, err)
		}
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	_, err := pack.Write(checksum.Sum(nil))
	return err
}

type packWriter struct {
	out      *bufio.Writer
	deflater *zlib.Writer
	// allowed is what is left of maxInflated.
	allowed int64
}

func (w *packWriter) add(loose io.Reader) error {
	inflater, err := zlib.NewReader(loose)
	if err != nil {
		return err
	}
	object := bufio.NewReader(inflater)
	header, _ := object.ReadSlice(0)
	kindName, sizeText, _ := strings.Cut(strings.TrimSuffix(string(header), "\x00"), " ")
	kind := 1 + slices.Index([]string{"commit", "tree", "blob", "tag"}, kindName)
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if kind == 0 || err != nil || size < 0 {
		return errors.New("it is not a git object")
	}
	if size > w.allowed {
		return fmt.Errorf("the loose objects hold more than %d GiB", maxInflated>>30)
	}
	w.allowed -= size

	// The first byte has the kind and four bits of the size. The rest of the size is a varint.
	entry := []byte{byte(kind<<4) | byte(size&0xf)}
	if size > 0xf {
		entry[0] |= 0x80
		entry = binary.AppendUvarint(entry, uint64(size>>4))
	}
	_, _ = w.out.Write(entry) // the next write reports a failure
	w.deflater.Reset(w.out)
	if _, err := io.CopyN(w.deflater, object, size); err != nil {
		return err
	}
	return w.deflater.Close()
}
