package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/carrel-sandbox/carrel/internal/supervisor/files"
	"github.com/carrel-sandbox/carrel/sandbox"
)

const (
	maxReadSize = 8 << 20
	maxEntries  = 50_000
	folderMode  = 0o755
)

type atPath struct {
	inSandbox
	Path string `json:"path"`
}

func (p atPath) check() error {
	if p.Path == "" {
		return invalidParams("the parameter path is missing")
	}
	return nil
}

type readFileParams struct {
	atPath
	Offset int64  `json:"offset"`
	Length *int64 `json:"length"`
}

func (h *held) readFile(_ context.Context, params readFileParams) (any, error) {
	length := int64(maxReadSize)
	if params.Length != nil {
		length = *params.Length
	}
	if params.Offset < 0 || length < 0 || length > maxReadSize {
		return nil, invalidParams("offset cannot be negative, and length must be from 0 to %d", maxReadSize)
	}
	file, err := h.OpenFile(params.Path, os.O_RDONLY, 0)
	if err != nil {
		return nil, fileError(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, fileError(err)
	}
	data := make([]byte, max(0, min(length, info.Size()-params.Offset)))
	size, err := file.ReadAt(data, params.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fileError(err)
	}
	atEnd := err != nil || params.Offset+int64(size) >= info.Size()
	return bulkResult{data[:size], map[string]any{"size": info.Size(), "eof": atEnd}}, nil
}

type writeFileParams struct {
	atPath
	input
	Append  bool    `json:"append"`
	Mode    *uint32 `json:"mode"`
	Parents *bool   `json:"parents"`
}

func (h *held) writeFile(_ context.Context, params writeFileParams) (any, error) {
	data, err := params.bytes()
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o644)
	if params.Mode != nil {
		mode = fs.FileMode(*params.Mode)
	}
	if mode != mode.Perm() {
		return nil, invalidParams("mode must be from 0 to 511, which is 0777")
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if params.Append {
		flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	}
	file, err := h.OpenFile(params.Path, flags, mode)
	if errors.Is(err, fs.ErrNotExist) && (params.Parents == nil || *params.Parents) {
		if err := h.MkdirAll(files.Parent(params.Path), folderMode); err != nil {
			return nil, fileError(err)
		}
		file, err = h.OpenFile(params.Path, flags, mode)
	}
	if err != nil {
		return nil, fileError(err)
	}
	_, err = file.Write(data)
	return done{}, fileError(errors.Join(err, file.Close()))
}

type entry struct {
	Name     string    `json:"name"`
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"`
	Modified time.Time `json:"modified"`
	Target   string    `json:"target,omitempty"`
}

func entryOf(info sandbox.FileInfo) entry {
	e := entry{Name: info.Name, Type: "other", Size: info.Size, Mode: uint32(info.Mode.Perm()), Target: info.Target}
	// A command can set a time that RFC 3339 cannot spell.
	if modified := info.Modified.UTC(); modified.Year() >= 1 && modified.Year() <= 9999 {
		e.Modified = modified
	}
	switch info.Mode.Type() {
	case 0:
		e.Type = "file"
	case fs.ModeDir:
		e.Type = "folder"
	case fs.ModeSymlink:
		e.Type = "symlink"
	}
	return e
}

func (h *held) statFile(_ context.Context, params atPath) (any, error) {
	info, err := h.Stat(params.Path)
	return entryOf(info), fileError(err)
}

func (h *held) listFolder(_ context.Context, params atPath) (any, error) {
	infos, truncated, err := h.ReadDir(params.Path, maxEntries)
	entries := make([]entry, len(infos))
	for i, info := range infos {
		entries[i] = entryOf(info)
	}
	return map[string]any{"entries": entries, "truncated": truncated}, fileError(err)
}

func (h *held) makeFolder(_ context.Context, params atPath) (any, error) {
	return done{}, fileError(h.MkdirAll(params.Path, folderMode))
}

type removeParams struct {
	atPath
	Recursive bool `json:"recursive"`
}

func (h *held) removeFile(_ context.Context, params removeParams) (any, error) {
	if params.Recursive {
		return done{}, fileError(h.RemoveAll(params.Path))
	}
	return done{}, fileError(h.Remove(params.Path))
}
