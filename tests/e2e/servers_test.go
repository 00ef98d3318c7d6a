package e2e

import (
	"bufio"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

// These answer only in the suite's own network namespace.
const (
	ownAddress      = "203.0.113.1"
	publicAddress   = "203.0.113.7"
	publicAddress6  = "2001:db8::7"
	privateAddress  = "10.8.1.2"
	metadataAddress = "169.254.169.254"
)

// journal is what a server has seen.
type journal struct {
	mutex   sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.entries = append(j.entries, entry)
}

// String lists each different entry once, in order of the alphabet.
func (j *journal) String() string {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(j.entries))), " ")
}

func (w *world) saw(j *journal, want string) {
	w.Helper()
	if got := j.String(); got != want {
		w.Errorf("the server saw %q, want %q", got, want)
	}
}

// listen takes every address where the suite has a network to itself.
func (w *world) listen() (net.Listener, string) {
	listener, err := net.Listen("tcp", map[bool]string{true: ":0", false: "127.0.0.1:0"}[stage == stageIsolated])
	check(w, err)
	w.Cleanup(func() { listener.Close() })
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return listener, port
}

var portsGiven atomic.Int32

// freePort is below the range that the kernel picks from, so no other test can come by it. Root's suite,
// which shares the network, has ports of its own. It is not tried by binding: a fork could keep that socket open.
func (w *world) freePort() string {
	for {
		port := strconv.Itoa(12000 + 8000*min(os.Getuid(), 1) + int(portsGiven.Add(1)))
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return port
		}
		conn.Close()
	}
}

func serve(listener net.Listener, handle func(net.Conn)) {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

// greeter speaks first, and hangs up.
func (w *world) greeter(greeting string) (port string) {
	listener, port := w.listen()
	serve(listener, func(conn net.Conn) { _, _ = io.WriteString(conn, greeting) })
	return port
}

func (w *world) serveHTTP(handler http.Handler, secure *tls.Config) (port string) {
	listener, port := w.listen()
	server := &httptest.Server{
		Listener: listener, TLS: secure, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)},
	}
	if secure != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	w.Cleanup(server.CloseClientConnections)
	return port
}

// site answers "hello HOST", and notes each host that it was asked for.
func (w *world) site(secure *tls.Config) (port string, hosts *journal) {
	hosts = &journal{}
	return w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		host := r.Host
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
		hosts.add(host)
		fmt.Fprint(reply, "hello ", host)
	}), secure), hosts
}

// certificate makes a root, and a server's configuration for ok.test and other.test.
func (w *world) certificate() (rootFile string, server *tls.Config) {
	issue := func(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check(w, err)
		template.SerialNumber, template.NotBefore, template.NotAfter = big.NewInt(time.Now().UnixNano()), time.Now().
			Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, cmp.Or(signer, key))
		check(w, err)
		return der, key
	}
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test root"}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	rootDER, rootKey := issue(root, root, nil)
	der, key := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "ok.test"}, DNSNames: []string{"ok.test", "other.test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, root, rootKey)
	return w.file("../corp/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rootDER}))),
		&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
}

// nameServer answers from a table, and notes each name that it was asked for.
func (w *world) nameServer(addresses map[string]string) (address string, names *journal) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(w, err)
	w.Cleanup(func() { socket.Close() })
	names = &journal{}
	go func() {
		_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(client dns.ResponseWriter, query *dns.Msg) {
			question, reply := query.Question[0], new(dns.Msg).SetReply(query)
			name := strings.TrimSuffix(question.Name, ".")
			names.add(name)
			reply.RecursionAvailable = true
			for address := range strings.FieldsSeq(addresses[name]) {
				// A record of the other family does not parse, and is left out.
				if record, err := dns.NewRR(question.Name + " " + dns.TypeToString[question.Qtype] + " " +
					address); err == nil {
					reply.Answer = append(reply.Answer, record)
				}
			}
			_ = client.WriteMsg(reply)
		}))
	}()
	return socket.LocalAddr().String(), names
}

// companyProxy wants the password me:hunter2, notes each request, and sends every host to loopback.
func (w *world) companyProxy() (address string, requests *journal) {
	listener, port := w.listen()
	requests = &journal{}
	serve(listener, func(client net.Conn) {
		pending := bufio.NewReader(client)
		r, err := http.ReadRequest(pending)
		if err != nil {
			return
		}
		if password := r.Header.Get("Proxy-Authorization"); password != "Basic bWU6aHVudGVyMg==" {
			fmt.Fprintf(client, "HTTP/1.1 407 Who\r\nConnection: close\r\n\r\nyou sent %s", password)
			return
		}
		requests.add(r.Method + ":" + r.URL.Hostname())
		server, err := net.Dial("tcp", "127.0.0.1:"+r.URL.Port())
		if err != nil {
			return
		}
		defer server.Close()
		r.Header.Del("Proxy-Authorization")
		if r.Method == http.MethodConnect {
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		} else if r.Write(server) != nil {
			return
		}
		go func() { _, _ = io.Copy(server, pending) }()
		_, _ = io.Copy(client, server)
	})
	return "127.0.0.1:" + port, requests
}

// daemon starts a real server, and waits until it listens.
func (w *world) daemon(cmd *exec.Cmd, port string) {
	w.Helper()
	server := w.start(cmd)
	w.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		if said := server.end(); w.Failed() {
			w.Log(said.stdout, said.stderr)
		}
	})
	w.eventually(cmd.Path+" listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

func (w *world) unixGreeter(address, greeting string) string {
	listener, err := net.Listen("unix", address)
	check(w, err)
	w.Cleanup(func() { listener.Close() })
	serve(listener, func(conn net.Conn) { fmt.Fprint(conn, greeting) })
	return address
}

// grpcServer has the service s, whose methods m and n answer in capitals. Its method "none" fails with NOT_FOUND.
func (w *world) grpcServer() (port string) {
	const server = `
import grpc, sys, concurrent.futures as f
upper = grpc.unary_unary_rpc_method_handler(lambda data, _: data.upper())
none = grpc.unary_unary_rpc_method_handler(lambda _, call: call.abort(grpc.StatusCode.NOT_FOUND, "none"))
service = grpc.method_handlers_generic_handler("s", {"m": upper, "n": upper, "none": none})
server = grpc.server(f.ThreadPoolExecutor(1), [service])
server.add_insecure_port("127.0.0.1:" + sys.argv[1])
server.start()
sys.stdin.read()`
	port = w.freePort()
	w.daemon(w.host(program(w.T, "python3"), "-c", server, port), port)
	return port
}
