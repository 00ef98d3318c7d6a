package stream

import "golang.org/x/sys/unix"

func tcpCounters(fd int) (sent, received uint64, err error) {
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	if err != nil {
		return 0, 0, err
	}
	return info.Txbytes, info.Rxbytes, nil
}
