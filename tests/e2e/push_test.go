package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"strings"
	"testing"
)

// gitServer serves app.git and other.git over HTTPS, to anyone.
type gitServer struct {
	api
	git string
}

func (w *world) gitServer() gitServer {
	git := program(w.T, "git")
	for _, repository := range []string{"../app.git", "../other.git"} {
		w.finish(w.host(git, "init", "-q", "--bare", repository)).succeeds()
		w.finish(w.host(git, "-C", repository, "config", "receive.certNonceSeed", "seed")).succeeds()
		w.finish(w.host(git, "-C", repository, "config", "receive.advertisePushOptions", "true")).succeeds()
	}
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + w.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
	}
	return gitServer{git: git, api: w.api(func(reply http.ResponseWriter, r *http.Request) {
		// CGI has no chunked bodies.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend.ServeHTTP(reply, r)
	})}
}

func (s gitServer) forAlice() []string {
	return s.with(`{name: alice, git: {push: {"ok.test:%s/app": ["agent/${name}/*"]}}}`, s.secure)
}

func (s gitServer) hasRefs(repository string, refs ...string) {
	s.w.Helper()
	listed := s.w.finish(s.w.host(s.git, "-C", "../"+repository, "for-each-ref", "--format=%(refname:short)"))
	if got := strings.Join(strings.Fields(listed.succeeds().stdout), " "); got != strings.Join(refs, " ") {
		s.w.Errorf("%s has the refs %q, want %q", repository, got, refs)
	}
}

// inClone runs a script in a new repository with one commit, whose origin is app.git.
func (s gitServer) inClone(flags []string, script string) result {
	s.w.Helper()
	return s.w.run(flags, "-c", `cd "$(mktemp -d)" && git init -q 2>/dev/null && git config user.name t &&
		git config user.email t@a.test && git remote add origin `+s.url("/app.git")+` &&
		git commit -q --allow-empty -m "$PWD" && `+script)
}

func TestPushesGoOnlyToListedBranches(t *testing.T) {
	w := newWorld(t)
	s := w.gitServer()
	log := w.path("../log")
	flags := append(s.forAlice(), "--log", log)
	const to = "git push -q origin HEAD:refs/heads/"
	s.inClone(flags, to+"agent/alice/fix/login -o note && git commit -q --amend --allow-empty -m b && "+
		to+"agent/alice/fix/login --force").want(0, "")
	s.inClone(flags, to+"main").want(1, "").
		says("[remote rejected] HEAD -> main (carrel: not in git.push)", `only ["agent/alice/*"] may be pushed`)
	s.inClone(flags, to+"agent/alice/second HEAD:refs/heads/agent/bob/x").want(1, "").
		says("agent/alice/second (carrel: another ref of this push is refused)")
	s.inClone(flags, "git tag agent/alice/v1 && git push -q --tags").want(1, "").says("not in git.push")
	const merge = to + "agent/alice/merged -o mr.create -o mr.auto_merge"
	s.inClone(flags, merge).want(1, "").says("the option auto_merge would have the server move another branch")
	s.inClone(flags, "git push -q origin :agent/alice/fix/login").want(1, "").says("allows no deletion")
	s.inClone(flags, "git push -q "+s.url("/other.git")+" HEAD:refs/heads/agent/alice/x").want(128, "").
		says("remote: ", "the repository is not in git.push")
	s.hasRefs("app.git", "agent/alice/fix/login")
	s.hasRefs("other.git")
	contains(t, w.contents(log), `"kind":"push","target":"ok.test:`+s.secure+`/app main","verdict":"deny"`,
		`/app agent/alice/fix/login","verdict":"allow"`)

	// The controls: fetching is free, and so is pushing without the key.
	s.inClone(flags, "git ls-remote "+s.url("/other.git")).want(0, "")
	s.inClone(s.with("{}"), to+"main :agent/alice/fix/login").succeeds()
	s.inClone(s.with("{}"), merge).succeeds()
	s.hasRefs("app.git", "agent/alice/merged", "main")

	explain := func(repository, branch string) result {
		return w.carrel(append(append([]string{"explain"}, s.forAlice()...), "push", repository, branch)...)
	}
	contains(t, explain(s.url("/app.git"), "agent/alice/x").succeeds().stdout, "allowed: push", "agent/alice/*")
	for asked, want := range map[[2]string]string{
		{"/app", "main"}: "only [", {"/app", ":agent/alice/x"}: "deleted",
		{"/other", "agent/alice/x"}: "not in git.push",
	} {
		contains(t, explain(s.url(asked[0]), asked[1]).stdout, "denied: push", want)
	}
}

func TestLargeSignedAndShallowPushesAreJudged(t *testing.T) {
	const large = "head -c 1200000 /dev/urandom >big && git add big && git commit -qm big && git "
	for name, git := range map[string]string{
		"chunked":     large + "-c http.version=HTTP/1.1 push",
		"over HTTP 2": large + "-c http.version=HTTP/2 push",
		"signed": "ssh-keygen -q -t ed25519 -N '' -f key && " +
			"git -c gpg.format=ssh -c user.signingKey=$PWD/key push --signed -o note",
		"shallow": "git push -q origin HEAD:refs/heads/agent/alice/x && git rev-parse HEAD >.git/shallow && " +
			"git commit -q --allow-empty -m next && git push",
	} {
		t.Run(name, func(t *testing.T) {
			s := newWorld(t).gitServer()
			script := git + " -q origin HEAD:refs/heads/"
			again := script[strings.LastIndex(script, "git "):]
			s.inClone(s.forAlice(), script+"main; echo $?; "+again+"agent/alice/x").
				want(0, "1\n").says("main (carrel: not in git.push)")
			s.hasRefs("app.git", "agent/alice/x")
		})
	}
}

func TestAPushIsJudgedHoweverItIsSent(t *testing.T) {
	w := newWorld(t)
	s := w.gitServer()
	const first = "git push -q origin HEAD:refs/heads/agent/alice/a && git rev-parse HEAD"
	commit := s.inClone(s.forAlice(), first).succeeds()
	pack := w.finish(w.host(s.git, "-C", "../app.git", "pack-objects", "--stdout")).succeeds().stdout
	write := func(file, branch string) {
		command := strings.Repeat("0", 40) + " " + strings.TrimSpace(commit.stdout) + " refs/heads/" + branch
		body := fmt.Sprintf("%04x%s0000%s", len(command)+4, command, pack)
		var compressed bytes.Buffer
		compressor := gzip.NewWriter(&compressed)
		_, _ = io.WriteString(compressor, body)
		check(t, compressor.Close())
		w.file(file, body)
		w.file(file+".gz", compressed.String())
	}
	write("mine", "agent/alice/b")
	write("main", "main")
	write("climbs", "agent/alice/../../main")
	const usual = "/app.git/git-receive-pack"
	var script, want string
	for _, c := range []struct{ path, file, options, status string }{
		{usual, "mine.gz", "-H 'Content-Encoding: gzip'", "200"},
		{usual, "main.gz", "-H 'Content-Encoding: gzip'", "403"},
		{usual, "main.gz", "", "403"},
		{usual, "mine", "-H 'Content-Encoding: br'", "403"},
		{usual, "main", "-H 'Transfer-Encoding: chunked' --http1.1", "403"},
		{usual, "climbs", "", "403"},
		{usual, "main", "-X GET", "403"},
		{usual + "?x", "main", "", "403"},
		{usual + "/", "main", "", "403"},
		{"/app.git/git-receive-pac%6b", "main", "", "403"},
		{"/app.git/git-receive-pac%256b", "main", "", "403"},
		{"/app.git/../other.git/git-receive-pack", "mine", "", "403"},
		{"/other.git/git-receive-pack", "mine", "", "403"},
		{"/app.git/refs/heads/main", "main", "-X PUT", "403"},
	} {
		script += fmt.Sprintf("curl -s -o /dev/null -w '%%{http_code} ' --path-as-is --data-binary @%s %s "+
			"-H 'Content-Type: application/x-git-receive-pack-request' '%s'\n", c.file, c.options, s.url(c.path))
		want += c.status + " "
	}
	w.run(s.forAlice(), "-c", script).want(0, want)
	s.hasRefs("app.git", "agent/alice/a", "agent/alice/b")
	s.hasRefs("other.git")
	// The control: the server does take such a request.
	w.run(s.with("{}"), "-c", strings.Split(script, "\n")[1]).want(0, "200 ")
	s.hasRefs("app.git", "agent/alice/a", "agent/alice/b", "main")
}

func TestOnlyHTTPReachesAHostWithPushRules(t *testing.T) {
	w := newWorld(t)
	listener, ssh := w.listen()
	serve(listener, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "SSH-2.0-server")
		_, _ = io.Copy(io.Discard, conn)
	})
	flags := w.allowing(ssh, "22", "443")
	const hello = `"SSH-2.0-client\r\n"`
	w.probes(flags, steps{"send connect ok.test:" + ssh + " " + hello, `"SSH-2.0-server"`})
	flags = append(flags, w.profile(`git: {push: {"ok.test:443/app": [a]}}`)...)
	r := w.run(flags, probe(), "send connect ok.test:"+ssh+" "+hello, "fetch connect ok.test:22", "exit 1")
	if r.state.ExitCode() != 1 {
		t.Error(r.state)
	}
	r.says("use an https:// remote", "ok.test:22", "ok.test:"+ssh)
	if strings.Contains(r.stdout, "SSH") {
		t.Errorf("the ssh server was heard: %q", r.stdout)
	}
}

func TestBadPushRules(t *testing.T) {
	w := newWorld(t)
	for rule, want := range map[string]string{
		`"https://a.test/app": [a]`: "without a scheme", `"git@a.test:app": [a]`: "HOST[:PORT]/PATH",
		`a.test: [a]`: "HOST[:PORT]/PATH", `a.test/app: ["a b"]`: "is not a branch",
		`a.test/app: ["${NONE}/*"]`: "unset", `b.test/app: [a]`: "b.test is not allowed",
	} {
		flags := append(w.allowing(), w.profile("network: {allow: [a.test]}\ngit: {push: {%s}}", rule)...)
		w.refuses(flags, "agent.yaml:2: git.push", want)
	}
}
