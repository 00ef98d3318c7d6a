package e2e

import (
	"errors"
	"net/http/cgi"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// repository commits a copy of a folder, and returns the path of its git folder.
func (w *world) repository(source string) string {
	script := `cp -R "$1" ../origin && cd ../origin && git init -q && git add -A && ` +
		`git -c user.name=t -c user.email=t@a.test commit -qm first`
	w.finish(w.host("sh", "-c", script, "sh", source)).succeeds()
	return w.path("../origin/.git")
}

func TestRealCodeIsClonedAndPassesItsTests(t *testing.T) {
	w := newWorld(t)
	git, goTool := program(t, "git"), program(t, "go")
	origin := w.repository(filepath.Join(tools, "real-code"))
	port := w.serveHTTP(&cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + origin, "GIT_HTTP_EXPORT_ALL=1"},
	}, nil)
	goroot, err := filepath.EvalSymlinks(filepath.Dir(filepath.Dir(goTool)))
	check(t, err)
	flags := append(w.allowing(port), "--read", goroot, "--env", "CGO_ENABLED=0", "--env", "GOTOOLCHAIN=local")
	r := w.run(flags, "-c", "git clone -q http://ok.test:"+port+"/ code && cd code && "+goroot+
		"/bin/go test -vet=off .").succeeds()
	contains(t, r.stdout, "ok  \tgithub.com/bmatcuk/doublestar")
	w.run(flags, git, "clone", "-q", "http://other.test:"+port+"/", "second").want(128, "").
		says("403", "carrel: blocked connect other.test")
}

// Each client fetches over TLS with no set-up but the profile's.
func TestRealClients(t *testing.T) {
	const java = `import java.net.URI; import java.net.http.*;
class Fetch { public static void main(String[] a) throws Exception {
	System.out.print(HttpClient.newHttpClient().send(HttpRequest.newBuilder(URI.create(a[0])).build(), HttpResponse.BodyHandlers.ofString()).body()); } }`
	for name, client := range map[string]struct {
		command []string
		refusal string
	}{
		"curl":            {[]string{"curl", "-sS"}, "403"},
		"curl by SOCKS":   {[]string{"curl", "-sS", "--socks5-hostname", "localhost:1080"}, "SOCKS5"},
		"curl by address": {[]string{"curl", "-sS", "--socks5", "localhost:1080"}, "resolve"},
		"node": {
			[]string{"node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))"},
			"ENOTFOUND",
		},
		"java": {[]string{"java", "Fetch.java"}, "UnresolvedAddressException"},
		"urllib": {
			[]string{
				"python3", "-c",
				"import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode(), end='')",
			}, "403",
		},
		"httpx": {[]string{"python3", "-c", "import sys, httpx; print(httpx.get(sys.argv[1]).text, end='')"}, "403"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			command := append([]string{program(t, client.command[0])}, client.command[1:]...)
			w.file("Fetch.java", java)
			root, secure := w.certificate()
			port, hosts := w.site(secure)
			flags := append(w.allowing(port), w.profile("network: {ca: [%s]}", root)...)
			w.run(flags, append(command, "https://ok.test:"+port)...).want(0, "hello ok.test")
			w.run(flags, append(command, "https://other.test:"+port)...).
				says(client.refusal, "carrel: blocked", "other.test")
			w.saw(hosts, "ok.test")
		})
	}
}

func TestOnlyListedRootsAreTrusted(t *testing.T) {
	w := newWorld(t)
	root, secure := w.certificate()
	port, _ := w.site(secure)
	w.run(w.allowing(port), program(t, "curl"), "-s", "https://ok.test:"+port).want(60, "")
	withKey := w.file("../corp/both.pem", "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"+
		w.contents(root))
	flags := append(w.allowing(port), w.profile("network: {ca: [%s]}", withKey)...)
	w.run(flags, "-c", `curl -s https://ok.test:`+port+`; grep -c PRIVATE "$SSL_CERT_FILE"`).want(1, "hello ok.test0\n")
	w.refuses(w.profile(writesWorkspace+"network: {ca: [%s]}", w.file("../corp/bad.pem", "text")), "network.ca",
		"not a certificate")
}

func TestGRPC(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	port := w.grpcServer()
	const client = `import grpc, sys; print(grpc.insecure_channel(sys.argv[1]).unary_unary("/s/m")(b"hi").decode())`
	w.run(w.allowing(port), python, "-c", client, "ok.test:"+port).want(0, "HI\n")
	fronted := strings.Replace(client, "sys.argv[1]", `sys.argv[1], [("grpc.default_authority", "other.test")]`, 1)
	w.run(w.allowing(port), python, "-c", fronted, "ok.test:"+port).want(1, "").says("asked of ok.test")
	w.run(w.allowing(port), python, "-c", client, "other.test:"+port).want(1, "").says("UNAVAILABLE", "carrel: blocked")
}

func TestGitOverSSH(t *testing.T) {
	w := newWorld(t)
	sshd, keygen, port := program(t, "sshd"), program(t, "ssh-keygen"), w.freePort()
	me := needsAccount(t)
	if os.Getuid() == 0 {
		w.folder("/run/sshd")
	}
	origin := w.repository(filepath.Dir(w.file("../source/README", "over ssh")))
	for _, key := range []string{"../host-key", "key"} {
		w.finish(w.host(keygen, "-q", "-t", "ed25519", "-N", "", "-f", key)).succeeds()
	}
	w.daemon(w.host(sshd, "-D", "-e", "-f", "/dev/null", "-h", w.path("../host-key"), "-o",
		"ListenAddress=127.0.0.1:"+port,
		"-o", "AuthorizedKeysFile="+w.path("key.pub"), "-o", "StrictModes=no", "-o", "PidFile=none"), port)
	flags := append(w.allowing(port), "--env", "GIT_SSH_COMMAND=ssh -i "+w.path("key")+
		" -o StrictHostKeyChecking=accept-new")
	clone := func(host string) result {
		return w.run(flags, program(t, "git"), "clone", "-q", "ssh://"+me.Username+"@"+host+":"+port+origin, host)
	}
	clone("ok.test").want(0, "")
	contains(t, w.contents("ok.test/README"), "over ssh")
	clone("other.test").want(128, "").says("Could not resolve hostname other.test")
}

func TestPostgreSQL(t *testing.T) {
	w := newWorld(t)
	w.needsIsolation() // for the ordinary user's account
	data, sockets, port := w.folder("../database"), w.folder("../run"), w.freePort()
	server := func(name string, args ...string) *exec.Cmd {
		cmd := w.host(program(t, name), append([]string{"-D", data}, args...)...)
		if os.Getuid() == 0 {
			check(t, errors.Join(os.Chmod(w.root, 0o755), os.Chown(data, ordinaryUser, ordinaryUser),
				os.Chmod(sockets, 0o777)))
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser},
			}
		}
		return cmd
	}
	w.finish(server("initdb", "--no-sync", "-A", "trust", "-U", "agent")).succeeds()
	w.daemon(server("postgres", "-F", "-h", "127.0.0.1", "-p", port, "-k", sockets), port)
	query := func(host string) []string {
		return []string{program(t, "psql"), "-h", host, "-p", port, "-U", "agent", "-Atc", "select 6*7", "postgres"}
	}
	w.eventually("the database start", func() bool {
		return w.host(query("127.0.0.1")[0], query("127.0.0.1")[1:]...).Run() == nil
	})
	w.run(w.allowing(port), query("ok.test")...).want(0, "42\n")
	w.run(w.allowing(port), query("other.test")...).want(2, "").says("could not translate host name")
	w.run([]string{"--allow", "localhost:" + port}, query("localhost")...).want(0, "42\n")
	w.run(w.profile(writesWorkspace+"network: {unix_sockets: [%s/.s.PGSQL.%s]}", sockets, port), query(sockets)...).
		want(0, "42\n")
}

func TestAllTrafficThroughMitmproxy(t *testing.T) {
	w := newWorld(t)
	root, secure := w.certificate()
	securePort, _ := w.site(secure)
	plainPort, _ := w.site(nil)
	port, settings := w.freePort(), w.folder("../mitmproxy")
	w.daemon(w.host(program(t, "mitmdump"), "--listen-host", "127.0.0.1", "-p", port, "--set", "confdir="+settings,
		"--set", "ssl_verify_upstream_trusted_ca="+root, "--modify-body", "/~s/hello/seen"), port)
	// It listens first, and makes its certificates afterwards.
	w.eventually("mitmproxy serve", func() bool {
		return w.host(program(t, "curl"), "-fs", "--proxy", "http://127.0.0.1:"+port, "--cacert",
			settings+"/mitmproxy-ca-cert.pem",
			"--connect-to", "::127.0.0.1:", "https://ok.test:"+securePort).Run() == nil
	})
	flags := append(w.allowing(securePort, plainPort),
		w.profile("network: {upstream_proxy: 'http://127.0.0.1:%s', ca: [%s/mitmproxy-ca-cert.pem]}",
			port, settings)...)
	for _, url := range []string{"https://ok.test:" + securePort, "http://ok.test:" + plainPort} {
		for _, exempt := range []string{"", "*"} {
			contains(t, w.run(flags, program(t, "curl"), "-sS", "--noproxy", exempt, url).succeeds().stdout, "seen ")
		}
	}
}

// needsAccount is for OpenSSH's programs, which refuse a user without one.
func needsAccount(t *testing.T) *user.User {
	t.Helper()
	me, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil {
		lacks(t, "an account for this user")
	}
	return me
}
