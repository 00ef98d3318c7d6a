package scaffold

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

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
		{"rust", []string{"Cargo.toml"}, (*survey).cargoRegistry},
		{"java", []string{"pom.xml", "build.gradle", "build.gradle.kts"}, (*survey).mavenMirror},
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

func (s *survey) ask(name string, args ...string) string {
	// PATH loses the folders that an agent can write, since the tool may start others, as #!/usr/bin/env does.
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		canonical, err := s.files.Outside(folder)
		return err != nil || !filepath.IsAbs(folder) || s.files.BeneathWriteGrant(canonical)
	})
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
	var proxies []string
	isSeparator := func(r rune) bool { return r == ',' || r == '|' }
	for proxy := range strings.FieldsFuncSeq(s.ask("go", "env", "GOPROXY"), isSeparator) {
		proxies = append(proxies, cmp.Or(s.allow(proxy, "go"), proxy))
	}
	if len(proxies) == 0 {
		s.use("", "go", "")
		return
	}
	sums := s.ask("go", "env", "GOSUMDB")
	if words := strings.Fields(sums); len(words) > 1 {
		sums = words[0] + " " + s.allow(words[1], "go")
	} else if name, _, _ := strings.Cut(sums, "+"); name != "off" {
		s.allow("https://"+name, "go")
	}
	s.Set = append(s.Set, Variable{"GOPROXY", strings.Join(proxies, ",")}, Variable{"GOSUMDB", sums})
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
	help := cmp.Or(s.ask("pip3", "install", "--help"), s.ask("pip", "install", "--help"))
	help = strings.Join(strings.Fields(help), " ")
	index := strings.ReplaceAll(firstMatch(`--index-url <url>[^(]*\(default:? ([^)]+)\)`, help), " ", "")
	s.use(index, "pip", "PIP_INDEX_URL")
	s.Notes = append(s.Notes, "A Python index may serve its files from a second host. A failed install names it.")
}

// cargoRegistry reads the user's settings, as cargo has no stable command for them.
func (s *survey) cargoRegistry() {
	home, _ := os.UserHomeDir()
	settings := filepath.Join(cmp.Or(os.Getenv("CARGO_HOME"), home+"/.cargo"), "config.toml")
	text, _ := os.ReadFile(settings)
	if mirror := firstMatch(`(?m)^\s*registry\s*=\s*["'](?:sparse\+)?([^"']+)`, string(text)); mirror != "" {
		s.use(mirror, "cargo", "")
		s.Notes = append(s.Notes,
			"Add "+settings+" to filesystem.read, if it holds no token, so that cargo uses that mirror.")
		return
	}
	// Without a mirror, cargo uses the index whose address is compiled into it.
	onPath := s.files.TrustedProgram("cargo", filepath.SplitList(os.Getenv("PATH")))
	program, _ := os.ReadFile(cmp.Or(s.ask("rustup", "which", "cargo"), onPath))
	_, builtIn, _ := strings.Cut(string(program), "sparse+https://index.")
	s.use(firstMatch(`^(https://index\.[a-z.]+)/`, "https://index."+builtIn[:min(len(builtIn), 100)]), "cargo", "")
	s.Notes = append(s.Notes, "A crate registry may serve its files from a second host. A failed build names it.")
}

func (s *survey) mavenMirror() {
	home, _ := os.UserHomeDir()
	text, _ := os.ReadFile(home + "/.m2/settings.xml")
	s.use(firstMatch(`(?s)<mirror>.*?<url>\s*([^<\s]+)`, string(text)), "Maven", "")
}
