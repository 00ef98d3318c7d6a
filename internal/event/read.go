package event

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

const maxLine = 64 << 10

// Scan calls visit for each record of a log, and returns the numbers of the
// lines that are not records. A full disk or a crash can leave half a line.
func Scan(log io.Reader, visit func(Record)) (damaged []int, err error) {
	lines := bufio.NewReaderSize(log, maxLine)
	for number := 1; err == nil; number++ {
		var line []byte
		line, err = lines.ReadSlice('\n')
		var r Record
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		// The next run's record follows half a line directly. Within a record's text, quotes are escaped.
		start := max(0, bytes.LastIndex(line, []byte(`{"time":"`)))
		isRecord := json.Unmarshal(line[start:], &r) == nil && r.Kind != ""
		if isRecord {
			visit(r)
		}
		if start > 0 || !isRecord && len(line) > 0 {
			damaged = append(damaged, number)
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = lines.ReadSlice('\n')
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return damaged, err
}
