package scaffold

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// ecosystem is a kind of project, known by some files at its top.
type ecosystem struct {
	preset     string
	markers    []string
	registries func(*survey)
}

// survey asks the user's own tools which registries they use. It never asks in
// the workspace, whose settings an agent can edit.
type survey struct {
	Draft
	files *mount.Policy
}

// ForProject returns a draft for the project in workdir. files says what an agent there can write.
func ForProject(workdir string, files *mount.Policy) Draft {
	s := &survey{Draft: Draft{Toolchains: true, Write: []Entry{{Value: workdir}}}, files: files}
	for _, e := range []ecosystem{
		{"git", []string{".git"}, func(s *survey) { s.gitFolder(workdir) }},
		{"go", []string{"go.mod", "go.work"}, (*survey).goProxies},
		{"node", []string{"package.json"}, (*survey).npmRegistry},
		{"python", []string{"pyproject.toml", "requirements.txt", "setup.py"}, (*survey).pipIndex},
		{"rust", []string{"Cargo.toml"}, func(s *survey) { s.cargoRegistries(workdir) }},
		{"java", []string{"pom.xml", "build.gradle", "build.gradle.kts"}, (*survey).mavenRepositories},
	} {
		if slices.ContainsFunc(e.markers, func(name string) bool { return exists(filepath.Join(workdir, name)) }) {
			s.Extends = append(s.Extends, e.preset)
			e.registries(s)
		}
	}
	return s.Draft
}

// gitFolder grants the git folder of a linked worktree or a submodule, which lies outside the workspace.
func (s *survey) gitFolder(workdir string) {
	folder := git.OutsideFolder(workdir)
	if folder != "" && !s.files.Write(folder).Allowed {
		s.Write = append(s.Write, Entry{folder, "this worktree's git folder, with all of its branches"})
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readSettings returns nothing for a file that is missing, or that the agent can write.
func (s *survey) readSettings(file string) []byte {
	canonical, err := s.files.Outside(file)
	if err != nil || s.files.BeneathWriteGrant(canonical) {
		return nil
	}
	opened, err := fsutil.OpenNoFollow(canonical)
	if err != nil {
		return nil
	}
	defer opened.Close()
	const maxSize = 4 << 20
	text, _ := io.ReadAll(io.LimitReader(opened, maxSize)) // the parser refuses a part
	return text
}

// trustedPath is PATH without the folders that an agent can write.
func (s *survey) trustedPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		canonical, err := s.files.Outside(folder)
		return err != nil || !filepath.IsAbs(folder) || s.files.BeneathWriteGrant(canonical)
	})
}

func (s *survey) ask(name string, args ...string) string {
	// The tool may start others, as #!/usr/bin/env does.
	folders := s.trustedPath()
	program := s.files.TrustedProgram(name, folders)
	if program == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "PATH="+strings.Join(folders, ":"), "COLUMNS=1000")
	answer, _ := cmd.Output() // no answer is noted by the caller
	return strings.TrimSpace(string(answer))
}

// allow adds a registry's host, and returns its address without any password, or "".
func (s *survey) allow(address, tool string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return ""
	}
	if parsed.User != nil {
		parsed.User = nil
		s.Notes = append(s.Notes, "The password that "+tool+" has for "+parsed.Host+" was left out.")
	}
	defaultPort := map[string]string{"http": "80", "https": "443"}[parsed.Scheme]
	target := net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort))
	if !slices.ContainsFunc(s.Allow, func(e Entry) bool { return e.Value == target }) {
		s.Allow = append(s.Allow, Entry{target, "used by your " + tool})
	}
	return parsed.String()
}

// use allows a registry and points the tool inside to it.
func (s *survey) use(address, tool, variable string) {
	address = s.allow(address, tool)
	if address == "" {
		s.Notes = append(s.Notes, "Your "+tool+" named no registry. A failed run names the host to allow.")
	} else if variable != "" {
		s.Set = append(s.Set, Variable{variable, address})
	}
}

func (s *survey) goProxies() {
	proxies := s.allowGoProxies(s.ask("go", "env", "GOPROXY"))
	if proxies == "" {
		s.use("", "go", "")
		return
	}
	sums := s.ask("go", "env", "GOSUMDB")
	if words := strings.Fields(sums); len(words) > 1 {
		sums = words[0] + " " + s.allow(words[1], "go")
	} else if name, _, _ := strings.Cut(sums, "+"); name != "off" {
		s.allow("https://"+name, "go")
	}
	s.Set = append(s.Set, Variable{"GOPROXY", proxies}, Variable{"GOSUMDB", sums})
}

// allowGoProxies is allow for a value of GOPROXY. The separators stay, as they say after which errors go tries the
// next entry.
func (s *survey) allowGoProxies(list string) string {
	var kept strings.Builder
	for _, match := range regexp.MustCompile(`([^,|]+)([,|]?)`).FindAllStringSubmatch(list, -1) {
		entry, separator := match[1], match[2]
		if proxy := s.allowGoProxy(strings.TrimSpace(entry)); proxy != "" {
			kept.WriteString(proxy + separator)
		}
	}
	return strings.TrimRight(kept.String(), ",|")
}

// allowGoProxy returns "" for an entry that go cannot use, which may still hold a password.
func (s *survey) allowGoProxy(proxy string) string {
	switch {
	case proxy == "", proxy == "direct", proxy == "off", strings.HasPrefix(proxy, "file:"):
		return proxy
	case strings.ContainsAny(proxy, ".:/") && !strings.Contains(proxy, ":/"):
		proxy = "https://" + proxy // as go does
	}
	allowed := s.allow(proxy, "go")
	if allowed == "" {
		s.Notes = append(s.Notes, "An entry of your GOPROXY is not a valid address, and was left out.")
	}
	return allowed
}

func (s *survey) npmRegistry() {
	s.use(s.ask("npm", "config", "get", "registry"), "npm", "npm_config_registry")
}

func firstMatch(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// pipIndex reads pip's help, which gives the index in force, configured or not.
func (s *survey) pipIndex() {
	help := s.ask("pip3", "install", "--help")
	if help == "" {
		help = s.ask("pip", "install", "--help")
	}
	help = strings.Join(strings.Fields(help), " ")
	index := strings.ReplaceAll(firstMatch(`--index-url <url>[^(]*\(default:? ([^)]+)\)`, help), " ", "")
	s.use(index, "pip", "PIP_INDEX_URL")
	s.Notes = append(s.Notes, "A Python index may serve its files from a second host. A failed install names it.")
}
