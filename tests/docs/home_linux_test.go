package docs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// scratch is not in /tmp, which is private inside and so hides less than it seems to.
const scratch = "/var/tmp"

// reader is someone who follows one page, on a machine whose /home/me and /srv are below root.
type reader struct {
	*testing.T
	root string
	// dir is the working directory.
	dir string
	// typesAll is false for a reader who types only carrel's commands.
	typesAll bool
}

// newcomer has a home folder with nothing but a name for git.
func newcomer(t *testing.T) *reader {
	root, err := os.MkdirTemp(scratch, "carrel-page")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(root)) })
	r := &reader{T: t, root: root, dir: root + "/home/me", typesAll: true}
	r.add("~/.gitconfig", "[user]\nname = Me\nemail = me@example.com\n")
	return r
}

// newReader has the files that the reference pages speak of.
func newReader(t *testing.T) *reader {
	r := newcomer(t)
	r.dir = r.path("~/agents/alice")
	r.typesAll = false
	for _, folder := range []string{
		"~/docs/private", "~/docs/keys", "~/docs/old",
		"~/notes", "~/outbox", "~/project", "~/tmp", "~/agents/alice/secrets", "/srv/cache",
	} {
		check(t, os.MkdirAll(r.path(folder), 0o700))
	}
	for file, text := range map[string]string{
		"~/agents/bob/notes":                  "Bob's notes\n",
		"~/.npmrc":                            "//packages.example.com/:_authToken=dummy-for-npm\n",
		"~/agents/alice/.envrc":               "",
		"~/agents/alice/package.json":         "{}\n",
		"~/.config/carrel/profiles/team.yaml": "env: {pass: [TEAM]}\n",
		"~/.mitmproxy/mitmproxy-ca-cert.pem":  certificate(t),
		"~/.srt-settings.json": `{"network": {"allowedDomains": [], "deniedDomains": []}, ` +
			`"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`,
	} {
		r.add(file, text)
	}
	return r
}

func certificate(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encoded}))
}

// real puts the reader's folders in the place of a page's.
func (r *reader) real(text string) string {
	return strings.NewReplacer("/home/me", r.root+"/home/me", "/srv/", r.root+"/srv/").Replace(text)
}

func (r *reader) path(shown string) string { return r.real(strings.Replace(shown, "~", "/home/me", 1)) }

func (r *reader) add(file, text string) {
	path := r.path(file)
	if !strings.HasPrefix(path, r.root+"/") {
		r.Fatalf("%s is not in the home folder", file)
	}
	check(r.T, os.MkdirAll(filepath.Dir(path), 0o700))
	earlier, _ := os.ReadFile(path) // most are new
	check(r.T, os.WriteFile(path, append(earlier, r.real(text)...), 0o600))
}

func (r *reader) shell(line string) *exec.Cmd {
	sdk, err := filepath.Abs(checkout + "/sdk/python")
	check(r.T, err)
	cmd := exec.Command("bash", "-c", r.real(line))
	cmd.Dir = r.dir
	cmd.Env = []string{
		"HOME=" + r.path("~"), "PATH=" + programs + ":/usr/bin:/bin", "LC_ALL=C", "TZ=UTC",
		"CLAUDE_CODE_TMPDIR=" + r.path("~/tmp"),
		"GITHUB_TOKEN=dummy-for-github", "ANTHROPIC_API_KEY=dummy-for-claude", "CODEX_API_KEY=dummy-for-codex",
		"GEMINI_API_KEY=dummy-for-gemini",
		"PYTHONPATH=" + sdk, "PYTHONDONTWRITEBYTECODE=1",
	}
	return cmd
}

// run returns all that a line prints, with the paths that a page would show.
func (r *reader) run(line string) (string, error) {
	output, err := r.shell(line).CombinedOutput()
	return strings.ReplaceAll(string(output), r.root, ""), err
}
