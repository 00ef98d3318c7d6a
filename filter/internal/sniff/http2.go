package sniff

import (
	"errors"
	"io"

	"golang.org/x/net/http2/hpack"

	"github.com/carrel-sandbox/carrel/filter/internal/http1"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// HTTP2Preface starts every HTTP/2 connection.
const HTTP2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// The numbers of RFC 9113.
const (
	frameHeaderSize   = 9
	frameHeaders      = 1
	frameContinuation = 9

	flagEndHeaders = 0x4
	flagPadded     = 0x8
	flagPriority   = 0x20

	prioritySize     = 5
	initialTableSize = 4096
)

// CopyFrames passes on plain HTTP/2, as gRPC speaks it. A header block goes on only
// once check has accepted the host that it names. sent is as Detect returned it.
func CopyFrames(server io.Writer, client *stream.Stream, sent int, check func(host string) error) error {
	if _, err := client.Take(sent); err != nil {
		return err
	}
	if sent > len(HTTP2Preface) {
		return stream.Rejection{Err: http1.ErrMalformed}
	}
	if err := client.CopyTo(server, int64(len(HTTP2Preface)-sent)); err != nil {
		return err
	}
	var refused error
	decoder := hpack.NewDecoder(initialTableSize, func(f hpack.HeaderField) {
		if refused == nil && (f.Name == ":authority" || f.Name == "host") {
			refused = check(f.Value)
		}
	})
	decoder.SetAllowedMaxDynamicTableSize(stream.MaxBuffered)
	decoder.SetMaxStringLength(stream.MaxBuffered)
	for {
		if err := client.Fill(frameHeaderSize); err != nil {
			return err
		}
		header := client.Buffered
		size := frameHeaderSize + (int(header[0])<<16 | int(header[1])<<8 | int(header[2]))
		if kind := header[3]; kind == frameHeaders || kind == frameContinuation {
			err := decodeFrame(decoder, client, size)
			if err != nil || refused != nil {
				return stream.Rejection{Err: errors.Join(refused, err)}
			}
		}
		if err := client.CopyTo(server, int64(size)); err != nil {
			return err
		}
	}
}

// decodeFrame gives the decoder the header block in the next frame, which stays buffered.
func decodeFrame(decoder *hpack.Decoder, client *stream.Stream, size int) error {
	if err := client.Fill(size); err != nil {
		return err
	}
	frame := client.Buffered[:size]
	isFirst := frame[3] == frameHeaders
	flags := frame[4]
	from, to := frameHeaderSize, size
	if isFirst && flags&flagPadded != 0 && from < to {
		to -= int(frame[from])
		from++
	}
	if isFirst && flags&flagPriority != 0 {
		from += prioritySize
	}
	if from > to {
		return io.ErrUnexpectedEOF
	}
	if _, err := decoder.Write(frame[from:to]); err != nil {
		return err
	}
	if flags&flagEndHeaders == 0 {
		return nil
	}
	return decoder.Close()
}
