package broker

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/internal/linux/notify"
)

// An address of the command's means the same once the broker has spelled it again.
func FuzzAddress(f *testing.F) {
	f.Add([]byte(encodeIP(unix.AF_INET, anyAddress(unix.AF_INET))))
	f.Add([]byte(encodeIP(unix.AF_INET6, anyAddress(unix.AF_INET6))))
	f.Add([]byte(encodeUnix("\x00a\x00")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < 2 {
			return // it is refused before it is copied
		}
		address := notify.Sockaddr(data)
		if first, err := address.IP(); err == nil {
			if second, err := encodeIP(int(address.Family()), first).IP(); err != nil || second != first {
				t.Errorf("%v became %v, %v", first, second, err)
			}
		}
		if first, err := unixName(address); err == nil && len(data) < unix.SizeofSockaddrUnix {
			if second, err := unixName(encodeUnix(first)); err != nil || second != first {
				t.Errorf("%q became %q, %v", first, second, err)
			}
		}
	})
}

// No control message on the level of sockets, such as one with descriptors, is taken.
func FuzzAncillary(f *testing.F) {
	f.Add(unix.UnixRights(0))
	hops, _ := encodeControls([]control{{unix.IPPROTO_IPV6, unix.IPV6_HOPLIMIT, encodeInt(1)}}, 100)
	f.Add(hops)
	memory, err := os.Create(f.TempDir() + "/memory")
	if err != nil {
		f.Fatal(err)
	}
	defer memory.Close()
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := memory.WriteAt(data, 0); err != nil {
			t.Fatal(err)
		}
		var m message
		m.Ancillary.Size = uint64(len(data))
		fields, _ := m.readAncillary(notify.Memory(memory.Fd()), unix.AF_INET6)
		for o := range fields {
			if o.level == unix.SOL_SOCKET {
				t.Errorf("%q sets %v", data, o)
			}
		}
	})
}
