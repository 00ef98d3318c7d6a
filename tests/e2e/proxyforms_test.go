package e2e

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// This file has the less usual things that real clients send to the gateway.

// byProxy is a step that hands the proxy a URL, whatever its scheme, and gives the reply's status and body.
func byProxy(url, headers string) []string {
	const script = `curl -s -w ' %{http_code}\n' --noproxy '*' --request-target "$0" -H "Host: $1" -H "$2" $HTTP_PROXY`
	host := url[strings.LastIndexAny(url[:len(url)-1], "@/")+1 : len(url)-1]
	return []string{"sh", "-c", script, url, host, headers}
}

func TestAnHTTPSURLIsServedWithoutCONNECT(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	token := w.token()
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		fmt.Fprint(reply, r.TLS != nil, r.Header.Get("Authorization") == token, r.Header["Proxy-Authorization"])
	})
	get := byProxy(a.url("/"), "Accept: */*")
	w.run(a.with("{}"), get...).want(0, "true false [] 200\n")
	contains(t, w.run(a.with("{}"), byProxy("https://other.test:"+a.secure+"/", "A: b")...).stdout, " 403\n")
	contains(t, w.run(w.allowing(a.secure), get...).stdout, "cannot trust ok.test", " 502\n")
	contains(t, w.run(a.with(`network: {requests: {ok.test: ["GET /a"]}}`), get...).stdout, "no listed request", " 403\n")
	withToken := strings.Replace(get[2], `"$2"`, `"Authorization: $TOKEN"`, 1)
	w.run(a.with(fromEnv), "sh", "-c", withToken, get[3], get[4]).want(0, "true true [] 200\n")

	proxy, requests := w.companyProxy()
	w.run(a.with("network: {upstream_proxy: 'http://me:hunter2@%s'}", proxy), get...).want(0, "true false [] 200\n")
	w.saw(requests, "CONNECT:127.0.0.1")
}

func TestALoginInAURLIsServedAndNeverLogged(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		user, password, given := r.BasicAuth()
		if !given {
			reply.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			reply.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(reply, user, len(password))
	})
	log, target := w.path("../log"), "ok.test:"+a.plain
	request := func(route, url, host string) string {
		return "send " + route + " " + target + " " + quoted("GET "+url+" HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
	}
	for _, profile := range []string{"{}", `network: {requests: {ok.test: ["GET /**"]}}`} {
		flags := append(a.with("%s", profile), "--log", log)
		w.run(flags, program(t, "wget"), "-qO-", "http://me:hunter2@"+target).want(0, "me7")
		r := w.run(flags, probe(),
			request("proxy", "http://me:hunter2@other.test/", "other.test"),
			request("proxy", "http://me:hunter2/x@"+target, target),
			request("connect", `http://other.test\:hunter2@`+target, target),
			request("connect", "/", "me:hunter2@"+target)).succeeds()
		if refused := strings.Count(r.stdout, `"HTTP/1.1 403`) + strings.Count(r.stdout, `"HTTP/1.1 400`); refused != 4 {
			t.Errorf("%d of 4 were refused: %s", refused, r.stdout)
		}
		withoutSecret(t, "hunter2", w.contents(log), r.stdout, r.stderr)
	}
}

func TestAnSNIMayEndWithADot(t *testing.T) {
	w := newWorld(t)
	listener, port := w.listen()
	// crypto/tls would refuse the name, so this server only says that something came.
	serve(listener, func(conn net.Conn) {
		if n, _ := conn.Read(make([]byte, 64<<10)); n > 0 {
			fmt.Fprint(conn, "reached")
		}
	})
	const client = `
import socket, ssl, sys
for name in sys.argv[2:]:
    hello = ssl.MemoryBIO()
    try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError: pass
    server = socket.create_connection(("ok.test", int(sys.argv[1])))
    server.sendall(hello.read())
    print(server.recv(7) == b"reached")`
	w.needs(ownNetwork)
	python := program(t, "python3")
	w.run(w.allowing(port), python, "-c", client, port, "ok.test.", "other.test.", "ok.test_.").
		want(0, "True\nFalse\nFalse\n")
	inspected := append(w.allowing(port), w.profile(`network: {requests: {ok.test: ["GET /**"]}}`)...)
	w.run(inspected, python, "-c", client+"\nsys.exit(1)", port, "ok.test.").want(1, "False\n").says("ends with a dot")
}

func TestRequestTrailersArrive(t *testing.T) {
	w := newWorld(t)
	w.token()
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(reply, r.Trailer)
	})
	post := func(announced string) string {
		return "send connect ok.test:" + a.plain + " " + quoted("POST / HTTP/1.1\r\nHost: ok.test\r\n"+announced+
			"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n"+
			"Sum: 1\r\nX-Api-Key: theirs\r\nX-Http-Method: DELETE\r\n\r\n")
	}
	exclusive := a.with("secrets: {TOKEN: {from_env: REAL_TOKEN, hosts: [ok.test], exclusive: true}}")
	for _, announced := range []string{"", "Trailer: Sum, X-Api-Key\r\n"} {
		contains(t, w.run(a.with(fromEnv), probe(), post(announced)).stdout, "map[Sum:[1] X-Api-Key:[theirs]]")
		contains(t, w.run(exclusive, probe(), post(announced)).stdout, "map[Sum:[1]]")
	}
	w.probes(a.with(fromEnv), steps{"ask2 connect POST " + a.url("/") + " Trailer=Sum", "map[Sum:[1]]"})
}

func TestAGRPCStatusWithoutAMessageArrives(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "REAL_TOKEN=short")
	python := program(t, "python3")
	port := w.grpcServer()
	const client = `import grpc, sys
call = grpc.insecure_channel(sys.argv[1]).unary_unary("/s/none")
print(*{call.future(b"").code().name for _ in range(300)})`
	for _, profile := range []string{fromEnv, `network: {requests: {ok.test: ["POST /s/none"]}}`} {
		w.run(append(w.allowing(port), w.profile("%s", profile)...), python, "-c", client, "ok.test:"+port).
			want(0, "NOT_FOUND\n")
	}
}

// socksProxy wants the login me:hunter2, notes each name, and sends every host to loopback.
func (w *world) socksProxy() (address string, names *journal) {
	listener, port := w.listen()
	names = &journal{}
	serve(listener, func(client net.Conn) {
		take := func(n byte) []byte {
			data := make([]byte, n)
			_, _ = io.ReadFull(client, data)
			return data
		}
		take(take(2)[1])
		fmt.Fprint(client, "\x05\x02")
		if string(take(take(2)[1])) != "me" || string(take(take(1)[0])) != "hunter2" {
			fmt.Fprint(client, "\x01\x01")
			return
		}
		fmt.Fprint(client, "\x01\x00")
		names.add(string(take(take(5)[4])))
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", binary.BigEndian.Uint16(take(2))))
		if err != nil {
			return
		}
		defer server.Close()
		fmt.Fprint(client, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	})
	return "127.0.0.1:" + port, names
}

func TestTheCallersSOCKSProxyAndALLPROXYAreUsed(t *testing.T) {
	w := newWorld(t)
	port, _ := w.site(nil)
	socks, names := w.socksProxy()
	company, requests := w.companyProxy()
	// No test's name server has far.test, so only a proxy can reach it.
	flags := []string{"--allow", "far.test:" + port}
	asks := func(plain, tunnel string) steps {
		return steps{"fetch proxy far.test:" + port, plain, "fetch connect far.test:" + port, tunnel}
	}
	const hello = "hello far.test"
	usual := w.env
	for variables, want := range map[string]steps{
		"ALL_PROXY=socks5h://me:hunter2@" + socks:                                        asks(hello, hello),
		"all_proxy=http://me:hunter2@" + company:                                         asks(hello, hello),
		"HTTPS_PROXY=socks5://me:hunter2@" + socks + " ALL_PROXY=socks://me:no@" + socks: asks("502", hello),
	} {
		w.env = append(strings.Fields(variables), usual...)
		w.probes(flags, want)
		withoutSecret(t, "hunter2", w.run(flags, "env").stdout)
	}
	w.saw(names, "far.test")
	w.saw(requests, "CONNECT:far.test GET:far.test")
}

func TestAWrappedEchoIsMasked(t *testing.T) {
	w := newWorld(t)
	w.token()
	prefix := strings.Repeat("-", 40)
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		encoded := base64.StdEncoding.EncodeToString([]byte(prefix + r.Header.Get("Authorization")))
		fmt.Fprint(reply, encoded[:76], "\n")
		_ = http.NewResponseController(reply).Flush()
		fmt.Fprint(reply, encoded[76:], "\n")
	})
	r := w.run(a.with(fromEnv), "-c", `curl -s -H "Authorization: $TOKEN" `+a.url("/")+" | base64 -d").succeeds()
	// A character at each end of the base64 also holds bits of the neighbours, and stays.
	contains(t, r.stdout, prefix, "arrel_")
}
