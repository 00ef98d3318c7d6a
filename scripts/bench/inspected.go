//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"time"
)

const (
	httpsClientMode = "as-https-client"
	requests        = 2000
	// httpsHost is the name in httptest's certificate. It is pinned to loopback.
	httpsHost = "example.com"
)

func (b *bench) inspected() {
	block := make([]byte, 1<<20)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/bulk" {
			must(reply.Write(block[:100]))
			return
		}
		for range bulkSize / len(block) {
			must(reply.Write(block))
		}
	}))
	server.StartTLS()
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	self := must(os.Executable())
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	root := b.write("root.pem", string(pem.EncodeToMemory(certificate)))
	client := func(name, network, secrets string) contestant {
		c := b.carrelWith(name, fmt.Sprintf("filesystem: {write: [.], read: [%q]}\n"+
			"network: {allow: [%s], hosts: {%[2]s: 127.0.0.1}, upstream_proxy: none, ca: [%q], %s}\nsecrets: {%s}",
			self, httpsHost, root, network, secrets))
		c.prefix = append(c.prefix, self, httpsClientMode, net.JoinHostPort(httpsHost, port), "")
		return c
	}
	rules := fmt.Sprintf("requests: {%s: [GET /**]}", httpsHost)
	contestants := []contestant{
		{"direct", []string{self, httpsClientMode, server.Listener.Addr().String(), root}, 1},
		client("carrel, a tunnel", "", ""),
		client("carrel, request rules", rules, ""),
		client("carrel, rules and a secret", rules, fmt.Sprintf("TOKEN: {from_file: %q, hosts: [%s]}",
			b.write("token", "bench_0123456789abcdefghijklmnopqrstuvwxyz"), httpsHost)),
	}
	for _, job := range [][2]string{
		{"bulk", "Median time to download 1 GiB over HTTPS"},
		{"request", "Median time for a small request on an open HTTPS connection"},
	} {
		printRatios(job[1], "ms", contestants, inTurns(contestants, 5, timeReported(job[0])))
	}
}

// runHTTPSClient times itself, once its connection is open. Inside, it is given no root.
func runHTTPSClient(args []string) error {
	server, root, job := args[0], args[1], args[2]
	transport := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13},
	}
	if root != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(must(os.ReadFile(root)))
	}
	get := func(path string) {
		request := must(http.NewRequest(http.MethodGet, "https://"+server+path, nil))
		request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		reply, err := transport.RoundTrip(request)
		check(err)
		defer reply.Body.Close()
		if must(io.Copy(io.Discard, reply.Body)); reply.StatusCode != http.StatusOK {
			check(fmt.Errorf("the reply was %s", reply.Status))
		}
	}
	get("/")
	count, began := map[string]time.Duration{"bulk": 1, "request": requests}[job], time.Now()
	for range count {
		get("/" + job)
	}
	_, err := fmt.Print(time.Since(began) / count)
	return err
}
