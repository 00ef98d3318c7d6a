package scaffold

import (
	"bytes"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// mavenSettings is the part of settings.xml that says where packages come from. It has no place for a password.
type mavenSettings struct {
	XMLName  xml.Name       `xml:"settings"`
	Mirrors  []mavenMirror  `xml:"mirrors>mirror"`
	Profiles []mavenProfile `xml:"profiles>profile"`
	Active   []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID       string `xml:"id"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  bool   `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID           string            `xml:"id"`
	ByDefault    bool              `xml:"activation>activeByDefault,omitempty"`
	Repositories []mavenRepository `xml:"repositories>repository"`
	Plugins      []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string `xml:"id"`
	URL       string `xml:"url"`
	Releases  *bool  `xml:"releases>enabled"`
	Snapshots *bool  `xml:"snapshots>enabled"`
}

// mavenRepositories reads the user's settings and the installation's, as Maven can print them only with a plug-in
// that it would have to download.
func (s *survey) mavenRepositories() {
	home, _ := os.UserHomeDir()
	files := []string{home + "/.m2/settings.xml"}
	if mvn, err := filepath.EvalSymlinks(s.files.TrustedProgram("mvn", s.trustedPath())); err == nil {
		files = append(files, filepath.Dir(filepath.Dir(mvn))+"/conf/settings.xml")
	}
	var inside mavenSettings
	for _, file := range files {
		settings, err := parseMaven(s.readSettings(file))
		if err != nil {
			s.Notes = append(s.Notes, file+" was left out: "+err.Error())
		}
		s.mergeMaven(&inside, settings)
	}
	if !slices.ContainsFunc(inside.Mirrors, func(m mavenMirror) bool { return !m.Blocked }) && inside.Profiles == nil {
		s.use("", "Maven", "")
		return
	}
	text, _ := xml.MarshalIndent(inside, "", "  ") // the types are plain
	s.addToHome(".m2/settings.xml", string(text)+"\n", "Maven")
}

func parseMaven(text []byte) (settings mavenSettings, err error) {
	text, err = textutil.ToUTF8(text)
	if err != nil || len(text) == 0 {
		return settings, err
	}
	// What matters is ASCII, so the rest need not be right, whichever encoding the file names.
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(text, []byte("?"))))
	decoder.CharsetReader = func(_ string, from io.Reader) (io.Reader, error) { return from, nil }
	if err := decoder.Decode(&settings); err != nil {
		return mavenSettings{}, err
	}
	return settings, nil
}

// mergeMaven adds a file's mirrors and active profiles, and allows their hosts. Of two with one id, the first wins.
func (s *survey) mergeMaven(into *mavenSettings, from mavenSettings) {
	for _, mirror := range from.Mirrors {
		if slices.ContainsFunc(into.Mirrors, func(m mavenMirror) bool { return m.ID == mirror.ID }) {
			continue
		}
		if mirror.Blocked {
			mirror.URL = "http://0.0.0.0/" // as in Maven's own, which is never asked
		} else {
			mirror.URL = s.allow(expandMaven(mirror.URL), "Maven")
		}
		if mirror.URL != "" {
			into.Mirrors = append(into.Mirrors, mirror)
		}
	}
	allowAll := func(repositories []mavenRepository) []mavenRepository {
		for i, repository := range repositories {
			repositories[i].URL = s.allow(expandMaven(repository.URL), "Maven")
		}
		return slices.DeleteFunc(repositories, func(r mavenRepository) bool { return r.URL == "" })
	}
	for _, profile := range from.Profiles {
		isNamed := func(id string) bool { return strings.TrimSpace(id) == strings.TrimSpace(profile.ID) }
		isActive := profile.ByDefault || slices.ContainsFunc(from.Active, isNamed)
		if !isActive || slices.ContainsFunc(into.Active, isNamed) {
			continue
		}
		profile.Repositories = allowAll(profile.Repositories)
		profile.Plugins = allowAll(profile.Plugins)
		if len(profile.Repositories)+len(profile.Plugins) > 0 {
			into.Profiles = append(into.Profiles, profile)
			into.Active = append(into.Active, profile.ID)
		}
	}
}

func expandMaven(text string) string {
	return regexp.MustCompile(`\$\{env\.\w+\}`).ReplaceAllStringFunc(strings.TrimSpace(text), func(name string) string {
		return os.Getenv(name[len("${env.") : len(name)-1])
	})
}
