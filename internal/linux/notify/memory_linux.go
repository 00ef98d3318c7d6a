package notify

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Memory is the caller's memory, opened while it waited. So it is never that of a later process with the same id.
type Memory int

// OpenMemory opens the caller's memory, for a call that has results or pointers within its arguments.
func (c *Call) OpenMemory() (Memory, error) {
	fd, err := c.OpenProc("mem", unix.O_RDWR)
	return Memory(fd), err
}

// Close releases the descriptor.
func (m Memory) Close() { unix.Close(int(m)) }

// Read fills data from an address.
func (m Memory) Read(address uint64, data []byte) error { return m.transfer(unix.Pread, address, data) }

// Write copies data to an address.
func (m Memory) Write(address uint64, data []byte) error {
	return m.transfer(unix.Pwrite, address, data)
}

func (m Memory) transfer(call func(int, []byte, int64) (int, error), address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	n, err := call(int(m), data, int64(address))
	if err != nil || n < len(data) {
		return unix.EFAULT
	}
	return nil
}

// Load reads a value of fixed size, or a slice of them, through a pointer.
func (m Memory) Load(address uint64, into any) error {
	data := make([]byte, binary.Size(into))
	if err := m.Read(address, data); err != nil {
		return err
	}
	_, err := binary.Decode(data, binary.NativeEndian, into)
	return err
}

// Store writes a value of fixed size.
func (m Memory) Store(address uint64, value any) error {
	data, err := binary.Append(nil, binary.NativeEndian, value)
	if err != nil {
		return err
	}
	return m.Write(address, data)
}
