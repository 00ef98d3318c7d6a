package scaffold

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// cargoSettings is the part of config.toml that says where crates come from. It has no place for a token.
type cargoSettings struct {
	Source     map[string]cargoSource `toml:"source,omitempty"`
	Registries map[string]cargoSource `toml:"registries,omitempty"`
	Net        struct {
		// Some indexes can be fetched only so.
		WithGit bool `toml:"git-fetch-with-cli,omitempty"`
	} `toml:"net,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	// A source has a registry, and an entry of registries an index.
	Registry      string `toml:"registry,omitempty"`
	Index         string `toml:"index,omitempty"`
	Directory     string `toml:"directory,omitempty"`
	LocalRegistry string `toml:"local-registry,omitempty"`
}

// cargoRegistries reads the user's settings, as cargo has no stable command for them.
func (s *survey) cargoRegistries(workdir string) {
	settings := s.readCargoSettings(workdir)
	inside := cargoSettings{Source: map[string]cargoSource{}, Registries: map[string]cargoSource{}}
	inside.Net = settings.Net
	for _, name := range slices.Sorted(maps.Keys(settings.Registries)) {
		if index := s.allowIndex(settings.Registries[name].Index); index != "" {
			inside.Registries[name] = cargoSource{Index: index}
		}
	}
	name := "crates-io"
	for settings.Source[name].ReplaceWith != "" && inside.Source[name].ReplaceWith == "" {
		inside.Source[name] = s.reachSource(settings.Source[name])
		name = settings.Source[name].ReplaceWith
	}
	if name == "crates-io" {
		s.use(s.builtInIndex(), "cargo", "")
	} else if last, isSource := settings.Source[name]; isSource {
		inside.Source[name] = s.reachSource(last)
	}
	if len(inside.Source)+len(inside.Registries) > 0 {
		text, _ := toml.Marshal(inside) // the types are plain
		s.addToHome(".cargo/config.toml", string(text), "cargo")
	}
	s.Notes = append(s.Notes, "A crate registry may serve its files from a second host. A failed build names it.")
}

// reachSource lets the sandbox reach a source, and returns it as cargo inside is to have it.
func (s *survey) reachSource(source cargoSource) cargoSource {
	source.Registry = s.allowIndex(source.Registry)
	source.Index = ""
	if folder := cmp.Or(source.Directory, source.LocalRegistry); folder != "" {
		s.Read = append(s.Read, Entry{folder, "crates that your cargo uses"})
	}
	return source
}

// allowIndex is allow for an address that may start with "sparse+".
func (s *survey) allowIndex(index string) string {
	address, isSparse := strings.CutPrefix(index, "sparse+")
	allowed := s.allow(address, "cargo")
	switch {
	case allowed == "" && index != "":
		s.Notes = append(s.Notes, "An index of your cargo's is not on HTTP, and was left out.")
	case isSparse:
		return "sparse+" + allowed
	}
	return allowed
}

// readCargoSettings merges as cargo does: its home first, then the folders above the workspace, then variables.
func (s *survey) readCargoSettings(workdir string) cargoSettings {
	var folders []string
	for folder := workdir; folder != "/"; {
		folder = filepath.Dir(folder)
		folders = append(folders, filepath.Join(folder, ".cargo"))
	}
	home, _ := os.UserHomeDir()
	folders = append(folders, cmp.Or(os.Getenv("CARGO_HOME"), home+"/.cargo"))
	all := cargoSettings{Source: map[string]cargoSource{}, Registries: map[string]cargoSource{}}
	for _, folder := range slices.Backward(folders) {
		file := folder + "/config" // the older name wins
		if !exists(file) {
			file += ".toml"
		}
		var settings cargoSettings
		text, err := textutil.ToUTF8(s.readSettings(file))
		if err != nil || toml.Unmarshal(text, &settings) != nil {
			// The parser's own words may quote a token.
			s.Notes = append(s.Notes, file+" was left out, as it is not valid.")
			continue
		}
		all.Net = cmp.Or(settings.Net, all.Net)
		mergeSources(all.Source, settings.Source, filepath.Dir(folder))
		mergeSources(all.Registries, settings.Registries, filepath.Dir(folder))
	}
	names := slices.Collect(maps.Keys(all.Registries))
	for _, source := range all.Source {
		names = append(names, source.ReplaceWith)
	}
	for _, name := range names {
		variable := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_INDEX"
		if index := os.Getenv(variable); index != "" {
			all.Registries[name] = cargoSource{Index: index}
		}
	}
	return all
}

// mergeSources starts relative paths at base.
func mergeSources(into, from map[string]cargoSource, base string) {
	absolute := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(base, path)
	}
	for name, later := range from {
		earlier := into[name]
		into[name] = cargoSource{
			ReplaceWith:   cmp.Or(later.ReplaceWith, earlier.ReplaceWith),
			Registry:      cmp.Or(later.Registry, earlier.Registry),
			Index:         cmp.Or(later.Index, earlier.Index),
			Directory:     cmp.Or(absolute(later.Directory), earlier.Directory),
			LocalRegistry: cmp.Or(absolute(later.LocalRegistry), earlier.LocalRegistry),
		}
	}
}

// builtInIndex returns the address that is compiled into cargo.
func (s *survey) builtInIndex() string {
	onPath := s.files.TrustedProgram("cargo", filepath.SplitList(os.Getenv("PATH")))
	program, _ := os.ReadFile(cmp.Or(s.ask("rustup", "which", "cargo"), onPath))
	_, builtIn, _ := strings.Cut(string(program), "sparse+https://index.")
	return firstMatch(`^(https://index\.[a-z.]+)/`, "https://index."+builtIn[:min(len(builtIn), 100)])
}
