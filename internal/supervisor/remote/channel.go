// Package remote lets `carrel exec` and `carrel cp` use a sandbox that another process
// supervises. They talk to it over a connection from package control, which has checked
// that both ends are the same user's. Descriptors are passed, so no output or file goes
// through the supervisor.
package remote

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// Channel carries JSON messages, each of which may have descriptors. It is for one receiver, and any number of senders.
type Channel struct {
	conn    *net.UnixConn
	sending sync.Mutex
	decoder *json.Decoder
	// received are the descriptors that have come and have not been taken.
	received []int
}

// NewChannel does not take the connection over.
func NewChannel(conn *net.UnixConn) *Channel {
	c := &Channel{conn: conn}
	c.decoder = json.NewDecoder(readerFunc(c.read))
	return c
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }

// maxDescriptors is how many one message can have: a command's three, and a terminal.
const maxDescriptors = 4

func (c *Channel) read(data []byte) (int, error) {
	rights := make([]byte, unix.CmsgSpace(4*maxDescriptors))
	size, rightsSize, flags, _, err := c.conn.ReadMsgUnix(data, rights)
	if err != nil {
		return 0, err
	}
	parts, _ := unix.ParseSocketControlMessage(rights[:rightsSize]) // the kernel wrote them
	for _, part := range parts {
		fds, _ := unix.ParseUnixRights(&part)
		c.received = append(c.received, fds...)
	}
	if flags&unix.MSG_CTRUNC != 0 {
		return 0, unix.EMFILE
	}
	return size, nil
}

func (c *Channel) send(message any, fds ...int) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	sent, _, err := c.conn.WriteMsgUnix(line, rights, nil)
	if err == nil && sent < len(line) {
		_, err = c.conn.Write(line[sent:])
	}
	return err
}

// sendFile leaves the file non-blocking, which its Fd method would not.
func (c *Channel) sendFile(message any, file *os.File) error {
	return fsutil.WithFD(file, func(fd int) error { return c.send(message, fd) })
}

func (c *Channel) receive(message any) error { return c.decoder.Decode(message) }

// take returns the next descriptor. It is the caller's to close.
func (c *Channel) take(name string) (*os.File, error) {
	if len(c.received) == 0 {
		return nil, errors.New("a descriptor is missing from the message")
	}
	fd := c.received[0]
	c.received = c.received[1:]
	return os.NewFile(uintptr(fd), name), nil
}

// Close closes the descriptors that were not taken.
func (c *Channel) Close() {
	for _, fd := range c.received {
		unix.Close(fd)
	}
	c.received = nil
}

// Request is the first message of a session. It has one of the two.
type Request struct {
	Exec  *Command
	Files bool
}

// ReadRequest is for the supervisor.
func (c *Channel) ReadRequest() (request Request, err error) {
	err = c.receive(&request)
	return request, err
}

// Text is a string whose bytes arrive unchanged, even if they are not UTF-8.
type Text = []byte

// Texts converts a list of strings.
func Texts(words []string) (texts []Text) {
	for _, word := range words {
		texts = append(texts, Text(word))
	}
	return texts
}

// Strings undoes Texts.
func Strings(texts []Text) (words []string) {
	for _, text := range texts {
		words = append(words, string(text))
	}
	return words
}

// ErrEnded says that the supervisor has closed the connection.
var ErrEnded = errors.New("the sandbox has ended")
