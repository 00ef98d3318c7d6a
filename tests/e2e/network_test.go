package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
)

var (
	tunnels = []string{"connect", "socks", "direct"}
	routes  = []string{"proxy", "connect", "socks", "direct"}
	// refusedBy is how each route says no to a name.
	refusedBy = map[string]string{"proxy": "403", "connect": "403", "socks": "socks 2", "direct": "NXDOMAIN"}
)

// allowing lets the agent reach ok.test on some ports. other.test is pinned too, which allows nothing.
func (w *world) allowing(ports ...string) []string {
	flags := w.profile(writesWorkspace + "network: {hosts: {ok.test: 127.0.0.1, other.test: 127.0.0.1}}")
	for _, port := range ports {
		flags = append(flags, "--allow", "ok.test:"+port)
	}
	return flags
}

// quoted is a piece for the probe's verb "send".
func quoted(text string) string { return strings.ReplaceAll(strconv.Quote(text), " ", `\x20`) }

func TestOnlyAllowedHostsAreReached(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	port, hosts := w.site(nil)
	otherPort, unreached := w.site(nil)
	for _, route := range routes {
		w.probes(w.allowing(port), steps{
			"fetch " + route + " ok.test:" + port, "hello ok.test",
			"fetch " + route + " other.test:" + port, refusedBy[route],
			"fetch " + route + " ok.test:" + otherPort, map[bool]string{true: mounts.or("ECONNREFUSED", "ENETUNREACH"), false: refusedBy[route]}[route == "direct"],
		})
	}
	w.saw(hosts, "ok.test")
	w.saw(unreached, "")
	w.probes(append(w.allowing(), "--allow", "OTHER.test."), steps{"fetch proxy other.test:" + otherPort, "hello other.test"})
}

func TestAnEmptyAllowListAllowsNothing(t *testing.T) {
	w := newWorld(t)
	port, hosts := w.site(nil)
	for _, allow := range []string{"allow: []", "allow: null", "allow:", ""} {
		w.probes(w.profile(writesWorkspace+"network:\n  hosts: {ok.test: 127.0.0.1}\n  %s", allow), steps{
			"fetch proxy ok.test:" + port, "403", "fetch socks 127.0.0.1:" + port, "socks 2",
		})
	}
	w.saw(hosts, "")
}

func TestTheRefusalIsSrts(t *testing.T) {
	w := newWorld(t)
	reply := w.run(nil, program(t, "curl"), "-si", "http://other.test/").succeeds().stdout
	contains(t, reply, "HTTP/1.1 403 ", "X-Proxy-Error: blocked-by-allowlist\r\n", "\r\n\r\nConnection blocked by network allowlist", "other.test", "network.allow")
}

func TestRawConnectionsGoNowhere(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation()
	port := w.greeter("reached")
	w.probesOutside(steps{"dial tcp " + publicAddress + ":" + port, "reached", "dial udp " + publicAddress + ":123", "sent", "dial tcp 127.0.0.1:" + port, "reached"})
	w.probes(w.allowing(port), steps{
		"dial tcp " + publicAddress + ":" + port, "ENETUNREACH", "dial udp " + publicAddress + ":123", "ENETUNREACH", "dial tcp 127.0.0.1:" + port, "ECONNREFUSED",
	})
}

func TestDisguisedNamesAreRefusedBeforeAnyLookUp(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	port, _ := w.site(nil)
	resolver, asked := w.nameServer(map[string]string{"a.ok.test": "127.0.0.1", "xn--caf-dma.ok.test": "127.0.0.1"})
	flags := w.profile(writesWorkspace+`network: {resolver: %q, allow: ["*.ok.test", "127.0.0.1:%s"], deny: [bad.ok.test, "internal-*", bücher.ok.test]}`, resolver, port)
	var attempts steps
	for _, name := range []string{
		"bad.ok.test", "BAD.ok.test", "bad.ok.test.", "ｂａｄ.ok.test", "bad。ok。test", "b\u00adad.ok.test", "xn--bcher-kva.ok.test", "internal-db.ok.test",
		"notok.test", "ok.test", "evil.test\x01.ok.test", "evil.test/.ok.test", "bad.ok.test..", "bad%2eok.test", "2130706433", "127.1",
	} {
		attempts = append(attempts, "fetch socks "+name+":"+port, "socks 2")
	}
	w.probes(flags, append(attempts, "fetch connect BAD.OK.TEST.:"+port, "403", "lookup data.evil.test", "NXDOMAIN", "lookup bad.ok.test", "NXDOMAIN"))
	// An allowed name is answered inside. It is looked up outside only to connect.
	contains(t, w.run(flags, probe(), "lookup unused.ok.test").stdout, "198.18.0.")
	w.saw(asked, "")
	w.probes(flags, steps{"fetch socks A.OK.test.:" + port, "hello A.OK.test.", "fetch socks café.ok.test:" + port + " a.ok.test", "hello a.ok.test"})
	w.saw(asked, "a.ok.test xn--caf-dma.ok.test")
}

func TestANameCannotLeadToASensitiveAddress(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation()
	port, _ := w.site(nil)
	addresses := map[string]string{
		"public.test": publicAddress, "private.test": privateAddress, "loop.test": "127.0.0.1", "zero.test": "0.0.0.0",
		"metadata.test": metadataAddress, "own.test": ownAddress, "mixed.test": "127.0.0.1 " + publicAddress,
	}
	resolver, _ := w.nameServer(addresses)
	reaches := func(rules string, reached ...string) {
		t.Helper()
		var attempts steps
		for name := range addresses {
			attempts = append(attempts, "fetch proxy "+name+":"+port, map[bool]string{true: "hello " + name, false: "403"}[slices.Contains(reached, name)])
		}
		w.probes(w.profile(writesWorkspace+"network: {resolver: %q, %s}", resolver, rules), attempts)
	}
	reaches(`allow: ["*.test"]`, "public.test", "private.test", "mixed.test")
	reaches(`allow: ["*"]`, "public.test", "mixed.test")
	reaches(`allow: ["*.test"], deny: [10.0.0.0/8, 127.0.0.1]`, "public.test")
	reaches(`allow: ["*.test", 169.254.0.0/16], hosts: {own.test: `+ownAddress+`}`, "public.test", "private.test", "mixed.test", "metadata.test", "own.test")
}

func TestLiteralsAndRanges(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation()
	port := w.greeter("reached")
	public, private, metadata := publicAddress+":"+port, privateAddress+":"+port, metadataAddress+":"+port
	w.probes([]string{"--allow", public}, steps{"dial tcp " + public, "reached", "dial tcp " + private, "ENETUNREACH", "send connect " + private, "403"})
	w.probes([]string{"--allow", "10.8.0.0/16:" + port}, steps{"dial tcp " + private, "reached", "send socks " + private, `"reached"`})
	w.probes(w.profile(writesWorkspace+`network: {allow: ["10.8.0.0/16:%s"], deny: [%s]}`, port, privateAddress), steps{"dial tcp " + private, mounts.or("ECONNRESET", "ENETUNREACH")})
	w.probes([]string{"--allow", "*:" + port}, steps{"dial tcp " + public, "reached", "dial tcp " + private, mounts.or("ECONNRESET", "ENETUNREACH"), "dial tcp " + metadata, mounts.or("ECONNRESET", "ENETUNREACH")})
}

func TestIPv6(t *testing.T) {
	w := newWorld(t)
	w.needs(ipv6Inside)
	w.needsIsolation()
	port := w.greeter("reached")
	target := net.JoinHostPort(publicAddress6, port)
	if w.finish(w.host(probe(), "dial tcp "+target)).stdout != "reached\n" {
		lacks(t, "IPv6")
	}
	w.probes([]string{"--allow", target}, steps{"dial tcp " + target, "reached", "send connect " + target, `"reached"`})
	w.probes([]string{"--allow", "[2001:db8::/32]:" + port}, steps{"dial tcp " + target, "reached"})
	w.probes(w.profile(writesWorkspace+`network: {allow: ["six.test:%s"], hosts: {six.test: %q}}`, port, publicAddress6), steps{
		"dial tcp six.test:" + port, "reached", "send connect " + target, "403",
	})
}

func TestTheFirstActIsARequest(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	port, _ := w.site(nil)
	flags := w.allowing(port)
	for i := range 100 {
		w.probes(flags, steps{"fetch " + routes[i%len(routes)] + " ok.test:" + port, "hello ok.test"})
	}
}

func TestDNSInside(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts) // dig insists on resolv.conf
	dig := program(t, "dig")
	for _, transport := range []string{"+notcp", "+tcp"} {
		ask := func(name, kind string) string {
			return w.run(w.allowing("443"), dig, transport, name, kind).succeeds().stdout
		}
		contains(t, ask("OK.test", "A"), "status: NOERROR", "198.18.0.2")
		contains(t, ask("ok.test", "TXT"), "status: NOERROR", "ANSWER: 0")
		contains(t, ask("other.test", "A"), "status: NXDOMAIN")
	}
}

func TestTheHostHeaderMustBeAllowed(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	port, hosts := w.site(nil)
	target := " ok.test:" + port
	for _, route := range routes {
		w.probes(w.allowing(port), steps{
			"fetch " + route + target + " other.test", "403",
			"fetch " + route + target + " ok.test other.test", "hello ok.test, 403",
		})
	}
	for _, request := range [][]string{
		{"G", "ET / HT", "TP/1.1\r\nHo", "st: other.test\r\n\r\n"},
		{"\r\nGET http://other.test/ HTTP/1.1\r\nHost: ok.test\r\n\r\n"},
		{"PROPFIND /?" + strings.Repeat("x", 66_000) + " HTTP/1.1\r\nHost: other.test\r\n\r\n"},
		{"GET / HTTP/1.1\nHost: other.test\n\n"},
		{"GET / HTTP/1.1\r\nHost: ok.test\r\nHost: other.test\r\n\r\n"},
		{"POST / HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\nGET / HTTP/1.1\r\nHost: other.test\r\n\r\n"},
		{"GET / HTTP/1.1\r\nHost: ok.test\r\nUpgrade: declined\r\nConnection: Upgrade\r\n\r\n", "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"},
	} {
		verb := "send connect" + target
		for _, piece := range request {
			verb += " " + quoted(piece)
		}
		contains(t, w.run(w.allowing(port), probe(), verb).stdout, "HTTP/1.1 4")
	}
	if strings.Contains(hosts.String(), "other.test") {
		t.Error("the server was asked for", hosts)
	}
	w.probes(append(w.allowing(port), "--allow", "other.test"), steps{"fetch connect" + target + " ok.test other.test", "hello ok.test, hello other.test"})
}

// clientHello returns one in records of the given size.
func clientHello(t *testing.T, name string, recordSize int) (records []string) {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name}).Handshake() }()
	hello := make([]byte, 1<<14)
	n, err := server.Read(hello)
	check(t, err)
	for part := range slices.Chunk(hello[5:n], recordSize) {
		records = append(records, string(append([]byte{22, 3, 1, byte(len(part) >> 8), byte(len(part))}, part...)))
	}
	return records
}

func TestTheSNIMustBeAllowed(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	_, secure := w.certificate()
	names := &journal{}
	secure.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		names.add(hello.ServerName)
		return nil, nil
	}
	port, _ := w.site(secure)
	const serverHello, accessDenied = `"\x16\x03\x03`, `"\x15\x03\x03\x00\x02\x021"`
	for name, want := range map[string]string{"ok.test": serverHello, "other.test": accessDenied} {
		whole := clientHello(t, name, 1<<14)[0]
		for _, packets := range [][]string{
			{whole}, {whole[:1], whole[1:4], whole[4:90], whole[90:]}, clientHello(t, name, 300),
			{strings.Join(clientHello(t, name, 1), "")}, {"\x15\x03\x01\x00\x02\x01\x5a", whole},
		} {
			for i := range packets {
				packets[i] = quoted(packets[i])
			}
			for _, route := range tunnels {
				if got := w.run(w.allowing(port), probe(), "send "+route+" ok.test:"+port+" "+strings.Join(packets, " ")).stdout; !strings.HasPrefix(got, want) {
					t.Errorf("%s by %s in %d packets: got %s", name, route, len(packets), clip(got))
				}
			}
		}
	}
	w.saw(names, "ok.test")
}

func TestOtherProtocolsAreNotDelayed(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	listener, port := w.listen()
	// It greets, and then answers each packet.
	serve(listener, func(conn net.Conn) {
		fmt.Fprint(conn, "hi ")
		_, _ = io.Copy(conn, conn)
	})
	for _, route := range tunnels {
		for _, said := range []string{"", "PING", "GET key\r\n", "\x16\x00\x00\x00\x03SELECT", "\x16"} {
			w.probes(w.allowing(port), steps{"send " + route + " ok.test:" + port + " " + quoted(said), strconv.Quote("hi " + said)})
		}
	}
	// Half of what could be a request line, from a client that waits for the answer.
	client := w.start(w.command(w.allowing(port), program(t, "bash"), "-c", `exec 3<>/dev/tcp/ok.test/`+port+`; printf PING >&3; head -c 7 <&3; echo`))
	client.expect("hi PING")
}

func TestHalfCloseAndWebSockets(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	listener, echoPort := w.listen()
	serve(listener, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s", all)
	})
	socketPort := w.serveHTTP(websocket.Handler(func(socket *websocket.Conn) {
		for word := ""; websocket.Message.Receive(socket, &word) == nil; {
			_ = websocket.Message.Send(socket, strings.ToUpper(word))
		}
	}), nil)
	for _, route := range routes {
		w.probes(w.allowing(echoPort, socketPort), steps{"echo " + route + " ok.test:" + echoPort, "ok", "websocket " + route + " ok.test:" + socketPort, "ONE TWO"})
	}
}

// The silence is longer than any of the gateway's time limits on a client.
func TestStreamsSurviveSilenceButHandshakesDoNot(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	next := make(chan struct{})
	port := w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(reply, "first")
		_ = http.NewResponseController(reply).Flush()
		<-next
		fmt.Fprintln(reply, "second")
	}), nil)
	var clients []*running
	for _, route := range routes {
		clients = append(clients, w.startProbe(w.allowing(port), "events "+route+" ok.test:"+port).expect("first"))
	}
	w.run(nil, program(t, "bash"), "-c", `exec 3<>/dev/tcp/localhost/${HTTP_PROXY##*:}; printf 'GET http' >&3; head -c 12 <&3`).want(0, "HTTP/1.1 400")
	time.Sleep(time.Second)
	close(next)
	for _, client := range clients {
		client.expect("second", "end")
	}
}

func TestKeepAliveAcrossHosts(t *testing.T) {
	w := newWorld(t)
	site := func(name string) string {
		return w.serveHTTP(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprint(reply, name, r.RequestURI, " ", len(body), r.Header.Get("Proxy-Connection"))
		}), nil)
	}
	a, b := site("a"), site("b")
	w.file("upload", strings.Repeat("x", 2<<20))
	w.run(w.allowing(a, b), program(t, "curl"), "-s", "--path-as-is", "-H", "Transfer-Encoding: chunked", "--data-binary", "@upload", "-w", " %{num_connects}\n",
		"http://ok.test:"+a+"/@x%2Fy/../z", "http://ok.test:"+b+"/?q", "http://ok.test:"+b+"/", "http://ok.test:"+a+"/", "-o", "/dev/stdout").
		want(0, "a/@x%2Fy/../z 2097152 1\nb/?q 2097152 0\nb/ 2097152 0\na/ 2097152 0\n")
	contains(t, w.run(w.allowing(a), "curl", "-s", "http://ok.test:"+a, "http://ok.test:"+b).stdout, "a/ 0Connection blocked")
	closed := w.freePort()
	w.probes(w.allowing(closed), steps{"fetch proxy ok.test:" + closed, "502", "fetch socks ok.test:" + closed, "socks 5"})
}

func TestAFloodFailsOnlyItsOwnAgent(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	target, log := " ok.test:"+port, w.path("../log")
	flooder := w.startProbe(append(w.allowing(port), "--log", log), "flood connect"+target+" 1100", "wait").expect("1024", "waiting")
	w.probes(w.allowing(port), steps{"fetch connect" + target, "hello ok.test"})
	flooder.proceed().end().want(0, "")
	contains(t, w.contents(log), `"kind":"limit"`)
	contains(t, w.run(w.allowing(port), probe(), "send proxy"+target+" "+quoted("GET http://ok.test/ HTTP/1.1\r\nX: "+strings.Repeat("x", 70_000))).stdout, "HTTP/1.1 431")
}

func TestCompanyProxy(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	port, _ := w.site(nil)
	proxy, requests := w.companyProxy()
	url := "http://me:hunter2@" + proxy
	w.env = append(w.env, "HTTPS_PROXY="+url, "http_proxy="+url, "NO_PROXY=.intranet.test")
	resolver, _ := w.nameServer(map[string]string{"a.intranet.test": "127.0.0.1"})
	flags := w.profile(writesWorkspace+`env: {pass: ["*"]}`+"\n"+`network: {resolver: %q, allow: ["far.test:%s", "*.intranet.test", "localhost:%[2]s"]}`, resolver, port)
	for _, route := range routes {
		w.probes(flags, steps{"fetch " + route + " far.test:" + port, "hello far.test", "fetch " + route + " other.test:" + port, refusedBy[route]})
	}
	w.probes(flags, steps{"fetch proxy a.intranet.test:" + port, "hello a.intranet.test", "fetch proxy localhost:" + port, "hello localhost"})
	w.saw(requests, "CONNECT:far.test GET:far.test")
	if inside := w.run(flags, "env").succeeds().stdout; strings.Contains(inside, "hunter2") {
		t.Error("the password is visible inside:", inside)
	}
	wrong := w.profile(writesWorkspace+`network: {allow: [far.test], upstream_proxy: "http://me:wrong@%s"}`, proxy)
	w.run(wrong, program(t, "curl"), "-s", "http://far.test/").want(0, "carrel: the upstream proxy answered 407\n")
}

func TestHostServicesOnLocalhost(t *testing.T) {
	w := newWorld(t)
	granted, other := w.greeter("granted"), w.greeter("other")
	w.probes([]string{"--allow", "localhost:" + granted}, steps{
		"dial tcp localhost:" + granted, "granted", "dial tcp 127.0.0.1:" + granted, "granted",
		"send connect localhost:" + granted, `"granted"`, "send socks 127.0.0.1:" + granted, `"granted"`,
		"dial tcp 127.0.0.1:" + other, "ECONNREFUSED", "send connect localhost:" + other, "403", "send connect 127.0.0.2:" + granted, "403",
	})
}

func TestServersInside(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	port, published := w.freePort(), w.freePort()
	serving := func(flags []string, name string) *running {
		return w.startProbe(flags, "listen tcp 127.0.0.1:"+port+" "+name, "dial tcp localhost:"+port, "wait").expect("ok", name, "waiting")
	}
	serving(nil, "first")
	serving(w.profile(writesWorkspace+`network: {publish: ["%s:%s"]}`, published, port), "second")
	w.probesOutside(steps{"dial tcp 127.0.0.1:" + port, "ECONNREFUSED", "dial tcp 127.0.0.1:" + published, "second"})
	w.refuses(w.profile(writesWorkspace+`network: {publish: ["%s:%s"]}`, published, port), "network.publish", "address already in use")
}

func TestAServerInsideMayShareAnAllowedHostsPort(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	port := w.greeter("outside")
	both := steps{"dial tcp ok.test:" + port, "outside", "dial tcp localhost:" + port, "inside"}
	w.probes(w.allowing(port), append(steps{"listen tcp :" + port + " inside", "ok"}, both...))
	w.probes(w.allowing(port), slices.Concat(both[:2], steps{"listen tcp 127.0.0.1:" + port + " inside", "ok"}, both))
}

func TestUnixSockets(t *testing.T) {
	w := newWorld(t)
	named, other := w.unixGreeter(w.folder("../run")+"/named", "named"), w.unixGreeter(w.path("../run/other"), "other")
	w.probes(w.profile(writesWorkspace+"network: {unix_sockets: [%s]}", named), steps{
		"dial unix " + named, "named", "dial unix " + other, absent, "listen unix own own", "ok", "dial unix own", "own",
	})
	w.refuses(w.profile(writesWorkspace+"network: {unix_sockets: [../run]}"), "is not a socket")
}

func TestAReplyWithTwoLengthsDoesNotStallTheNext(t *testing.T) {
	w := newWorld(t)
	listener, port := w.listen()
	serve(listener, func(conn net.Conn) {
		for requests := bufio.NewReader(conn); ; fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n") {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
		}
	})
	w.probes(w.allowing(port), steps{"fetch proxy ok.test:" + port + " ok.test ok.test", "hi, hi"})
}
