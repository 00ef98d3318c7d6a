package stream

import "golang.org/x/sys/unix"

func tcpCounters(fd int) (sent, received uint64, err error) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, 0, err
	}
	return info.Bytes_sent, info.Bytes_received, nil
}
