//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"
)

const (
	clientMode  = "as-client"
	bulkSize    = 1 << 30
	connections = 2000
)

func (b *bench) network() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go serve(listener)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	self := must(os.Executable())
	profile := fmt.Sprintf("filesystem: {write: [.], read: [%q]}\n"+
		"network: {allow: [\"bench.test:%s\"], hosts: {bench.test: 127.0.0.1}}", self, port)
	client := func(name string, prefix []string, host, proxy string) contestant {
		return contestant{name, append(prefix, self, clientMode, net.JoinHostPort(host, port), proxy), 1}
	}
	contestants := []contestant{
		client("direct", nil, "127.0.0.1", ""),
		client("carrel, by CONNECT", b.carrelWith("network", profile).prefix, "bench.test", "127.0.0.1:3128"),
		client("carrel, proxy ignored", b.carrelWith("network", profile).prefix, "bench.test", ""),
	}
	for _, job := range [][2]string{
		{"bulk", "Median time to download 1 GiB"},
		{"connect", "Median time for a new connection with one small exchange"},
	} {
		printRatios(job[1], "ms", contestants, inTurns(contestants, 9, timeReported(job[0])))
	}
}

// serve answers a line with 1 GiB or with one byte.
func serve(listener net.Listener) {
	block := make([]byte, 1<<20)
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if job := must(bufio.NewReaderSize(client, 64).ReadString('\n')); job != "bulk\n" {
				must(client.Write(block[:1]))
				return
			}
			for range bulkSize / len(block) {
				must(client.Write(block))
			}
		}()
	}
}

// runClient times itself, so that the sandbox's start is not counted.
func runClient(args []string) error {
	server, proxy, job := args[0], args[1], args[2]
	if proxy == "" {
		server = must(net.ResolveTCPAddr("tcp4", server)).String()
	}
	count, want := connections, 1
	if job == "bulk" {
		count, want = 1, bulkSize
	}
	buffer := make([]byte, 1<<20)
	began := time.Now()
	for range count {
		conn := dial(server, proxy, buffer)
		must(io.WriteString(conn, job+"\n"))
		for got := 0; got < want; {
			got += must(conn.Read(buffer))
		}
		check(conn.Close())
	}
	_, err := fmt.Print(time.Since(began) / time.Duration(count))
	return err
}

func dial(server, proxy string, buffer []byte) net.Conn {
	if proxy == "" {
		return must(net.Dial("tcp", server))
	}
	conn := must(net.Dial("tcp", proxy))
	must(fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", server))
	if reply := string(buffer[:must(conn.Read(buffer))]); !strings.HasPrefix(reply, "HTTP/1.1 200") {
		check(fmt.Errorf("the proxy said %q", reply))
	}
	return conn
}
