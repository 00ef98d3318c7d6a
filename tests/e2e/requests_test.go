package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// api is a server at ok.test, over TLS and without, that notes each request.
type api struct {
	w             *world
	root          string
	secure, plain string
	requests      *journal
}

func (w *world) api(handler http.HandlerFunc) api {
	a := api{w: w, requests: &journal{}}
	noting := http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		a.requests.add(r.Method + ":" + r.RequestURI)
		handler(reply, r)
	})
	var secure *tls.Config
	a.root, secure = w.certificate()
	secure.NextProtos = []string{"h2", "http/1.1"}
	a.secure, a.plain = w.serveHTTP(noting, secure), w.serveHTTP(noting, nil)
	return a
}

func (a api) url(path string) string { return "https://ok.test:" + a.secure + path }

// with allows the server, trusts its root and adds a profile.
func (a api) with(format string, args ...any) []string {
	return slices.Concat(a.w.allowing(a.secure, a.plain), a.w.profile("network: {ca: [%s]}", a.root), a.w.profile(format, args...))
}

func sayProtocol(reply http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	fmt.Fprint(reply, r.Proto)
}

func TestRequestRulesHoldByEveryRoute(t *testing.T) {
	w := newWorld(t)
	w.needs(ownNetwork)
	a := w.api(sayProtocol)
	plain := "http://ok.test:" + a.plain
	var ruled, free steps
	for _, route := range routes {
		ruled = append(ruled,
			"ask "+route+" GET "+a.url("/a"), "HTTP/1.1", "ask2 "+route+" POST "+a.url("/issues?q"), "HTTP/2.0", "ask "+route+" GET "+plain+"/a", "HTTP/1.1",
			"ask "+route+" DELETE "+a.url("/a"), "403", "ask2 "+route+" POST "+a.url("/a"), "403", "ask "+route+" DELETE "+plain+"/a", "403",
			"ask "+route+" GET "+a.url("/Admin/x"), "403", "ask "+route+" GET "+a.url("/admin/help"), "HTTP/1.1",
			"ask "+route+" POST "+a.url("/issues")+" X-HTTP-Method-Override=DELETE", "403",
		)
		free = append(free, "ask "+route+" DELETE "+a.url("/a"), "HTTP/1.1")
	}
	w.probes(a.with(`network:
  requests: {OK.test: ["GET /**", "POST /issues"]}
  deny_requests: {"o*.test": ["* /admin/** unless /admin/help"]}`), ruled)
	w.saw(a.requests, "GET:/a GET:/admin/help POST:/issues?q")
	w.probes(a.with("{}"), free)
}

func TestPathsPassUnchangedAndAreJudgedInEveryReading(t *testing.T) {
	w := newWorld(t)
	a := w.api(func(reply http.ResponseWriter, r *http.Request) { fmt.Fprintln(reply, r.RequestURI) })
	odd := []string{"/@scope%2fname", "/pub/../secret", "/pub/%2e%2E/secret", "/pub/..%2Fsecret", "/pub/..;/secret", `/pub/..\secret`, "/pub/%252e%252e/secret", "//pub/x", "/{a}?b;c=%zz"}
	for _, protocol := range []string{"--http1.1", "--http2"} {
		curl := []string{program(t, "curl"), "-sg", "--path-as-is", protocol}
		for _, path := range odd {
			curl = append(curl, a.url(path))
		}
		w.run(a.with(`network: {requests: {ok.test: ["GET /**"]}}`), curl...).want(0, strings.Join(odd, "\n")+"\n")
		narrow := w.run(a.with(`network: {requests: {ok.test: ["GET /pub/**", "GET /@*"]}}`), append(curl, a.url("/pub/a%2Fb"))...).stdout
		if strings.Count(narrow, "Connection blocked") != len(odd) || !strings.HasSuffix(narrow, "\n/pub/a%2Fb\n") {
			t.Error("under narrow rules:", narrow)
		}
	}
}

func TestAmbiguousFramingIsRefused(t *testing.T) {
	w := newWorld(t)
	a := w.api(sayProtocol)
	sending := func(text string) string { return "send-tls connect ok.test:" + a.secure + " ok.test " + quoted(text) }
	const post = "POST /bad HTTP/1.1\r\nHost: ok.test\r\n"
	w.probes(a.with(`network: {requests: {ok.test: ["POST /**"]}}`), steps{
		sending(post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"), "400",
		sending(post + "Content-Length: 0\r\nContent-Length: 1\r\n\r\nx"), "400",
		sending(post + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n"), "400",
		sending(post + "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n"), "400",
		sending(post + "A: b\r\n Content-Length: 1\r\n\r\nx"), "400",
		sending("POST /bad#/x HTTP/1.1\r\nHost: ok.test\r\n\r\n"), "403",
		sending("POST /good HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\nDELETE /bad HTTP/1.1\r\nHost: ok.test\r\n\r\n"), "200 403",
		// A refused upgrade does not leave a connection that is read less strictly.
		sending("POST /good HTTP/1.1\r\nHost: ok.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + post + "\r\n"), "200",
	})
	w.saw(a.requests, "POST:/good")
}

func TestNoOtherNameLeadsPastRequestRules(t *testing.T) {
	w := newWorld(t)
	a := w.api(sayProtocol)
	others := []string{"--allow", "other.test", "--allow", "127.0.0.1:" + a.secure}
	const deletes = "DELETE / HTTP/1.1\r\nHost: ok.test\r\nConnection: close\r\n\r\n"
	detours := func(bySNI, byHost, byAddress, toOther string) steps {
		return steps{
			"send-tls connect other.test:" + a.secure + " ok.test " + quoted(deletes), bySNI,
			"fetch proxy other.test:" + a.plain + " ok.test", byHost,
			"ask socks DELETE http://other.test:" + a.plain + "/ Host=ok.test", byHost,
			"send-tls connect 127.0.0.1:" + a.secure + " 127.0.0.1 " + quoted(deletes), byAddress,
			"send-tls connect ok.test:" + a.secure + " other.test " + quoted(deletes), bySNI,
			"ask connect GET " + a.url("/") + " Host=other.test", byHost,
			"ask2 connect GET " + a.url("/") + " Host=other.test", toOther,
		}
	}
	flags := append(a.with(`network: {requests: {ok.test: ["GET /**"]}}`), others...)
	w.probes(flags, detours("remote error: tls: access denied", "403", "403", "403"))
	w.saw(a.requests, "")
	w.probes(append(a.with("{}"), others...), detours("200", "HTTP/1.1", "200", "HTTP/2.0"))
	// other.test is still a tunnel: its own root is the one that verifies.
	curl := []string{program(t, "curl"), "-s", "--http1.1", "-X", "PUT", "--cacert", w.file("ca.pem", w.contents(a.root))}
	w.run(flags, append(curl, "https://other.test:"+a.secure)...).want(0, "HTTP/1.1")
	w.run(flags, append(curl, a.url("/"))...).want(60, "").says("broke off the TLS handshake")
}

func TestAnInspectedHostIsNeverTunnelled(t *testing.T) {
	w := newWorld(t)
	listener, port := w.listen()
	heard := &journal{}
	serve(listener, func(conn net.Conn) {
		said, _ := io.ReadAll(conn)
		heard.add(string(said))
		fmt.Fprint(conn, "bye")
	})
	ssh := "send connect ok.test:" + port + " " + quoted("SSH-2.0-x\r\n")
	log := w.path("../log")
	w.run(slices.Concat(w.allowing(port), w.profile(`network: {requests: {ok.test: ["* /**"]}}`), []string{"--log", log}), probe(), ssh).succeeds()
	contains(t, w.contents(log), "this is not HTTP")
	w.saw(heard, "")
	w.probes(append(w.allowing(port), w.profile(`network: {requests: {"ok.test:1": ["* /**"]}, allow: ["ok.test:1"]}`)...), steps{ssh, `"bye"`})
}

func TestRequestsAreLoggedAndExplained(t *testing.T) {
	w := newWorld(t)
	a := w.api(sayProtocol)
	rules, log := a.with("network:\n  requests:\n    ok.test: [GET /**]"), w.path("../log")
	curl := program(t, "curl") + " -sf "
	w.run(append(rules, "--log", log), "-c", curl+a.url("/a?private")+"; "+curl+"-X DELETE "+a.url("/a")).want(22, "HTTP/2.0").
		says("blocked request DELETE "+a.url("/a"), "agent.yaml:3: network.requests.ok.test", `add "DELETE /a"`)
	requests := slices.DeleteFunc(outline(w.records(w.contents(log))), func(line string) bool { return !strings.HasPrefix(line, "request") })
	if want := []string{"request allow GET " + a.url("/a"), "request deny DELETE " + a.url("/a")}; !slices.Equal(requests, want) {
		t.Errorf("the log holds %q, want %q", requests, want)
	}
	explain := func(status int, words ...string) string {
		r := w.carrel(slices.Concat([]string{"explain"}, rules, []string{"request"}, words)...)
		return r.want(status, r.stdout).stdout
	}
	contains(t, explain(0, "GET", a.url("/a")), "allowed: request GET "+a.url("/a"), "network.requests.ok.test: GET /**")
	contains(t, explain(1, "DELETE", a.url("/a")), "denied", "agent.yaml:3: network.requests.ok.test")
	contains(t, explain(1, "GET", "https://other.test/"), "not in network.allow")
	explain(125, "GET", "ftp://ok.test/")
	w.refuses(a.with(`network: {requests: {ok.test: ["GET"]}}`), "network.requests.ok.test", "a method and a path")
	w.refuses(a.with(`network: {requests: {ok.test: ["GET /a?b"]}}`), "leave the query out")
	w.refuses(a.with(`network: {requests: {other.test: ["GET /**"]}}`), `add "other.test" to network.allow`)
}

func TestGRPCIsInspected(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	port := w.grpcServer()
	const client = `import grpc, sys; print(grpc.insecure_channel(sys.argv[1]).unary_unary(sys.argv[2])(b"hi").decode())`
	flags := append(w.allowing(port), w.profile(`network: {requests: {ok.test: ["POST /s/m"]}}`)...)
	w.run(flags, python, "-c", client, "ok.test:"+port, "/s/m").want(0, "HI\n")
	w.run(flags, python, "-c", client, "ok.test:"+port, "/s/n").want(1, "").says("PERMISSION_DENIED")
}

func TestRevokeEndsAnInspectedReply(t *testing.T) {
	w := newWorld(t)
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		if fmt.Fprintln(reply, "first"); r.URL.Path == "/events" {
			_ = http.NewResponseController(reply).Flush()
			<-r.Context().Done()
		}
	})
	const client = `
import http.client, os, sys
def connect():
    c = http.client.HTTPSConnection(os.environ["HTTPS_PROXY"].split("//")[1])
    c.set_tunnel(sys.argv[1])
    return c
idle, streaming = connect(), connect()
idle.request("GET", "/"); idle.getresponse().read()
streaming.request("GET", "/events"); events = streaming.getresponse()
print(events.readline().decode(), end="", flush=True)
try: events.read()
except http.client.IncompleteRead: print("cut", flush=True)
idle.request("GET", "/late"); print(idle.getresponse().status)`
	w.needs(ownNetwork)
	name := newName()
	agent := w.start(w.command(named(name, a.with(`network: {requests: {ok.test: ["GET /**"]}}`)), program(t, "python3"), "-c", client, "ok.test:"+a.secure)).expect("first")
	w.carrel("revoke", name, "--allow", "ok.test").want(0, "")
	agent.expect("cut", "403")
	w.saw(a.requests, "GET:/ GET:/events")
}

// The gateway is done with the connection long before the client has read what is queued on it.
func TestASlowReaderGetsAllOfAnInspectedReply(t *testing.T) {
	w := newWorld(t)
	body := strings.Repeat("x", 1<<20)
	a := w.api(func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, body) })
	script := program(t, "curl") + " -s http://ok.test:" + a.plain + " | { sleep 2; cat; }"
	w.run(a.with(`network: {requests: {ok.test: ["GET /**"]}}`), "-c", script).want(0, body)
}
