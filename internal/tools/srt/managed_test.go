package srt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
)

const projectSettings = `{
  "permissions": {
    "allow": ["WebFetch(domain:rule.test)", "Read(//rule)", "Edit(//edit)"],
    "ask": ["WebFetch(domain:ask.test)"], "deny": ["WebFetch(domain:no.test)"]},
  "sandbox": {
    "enableWeakerNestedSandbox": true, "allowAllUnixSockets": true,
    "filesystem": {"allowRead": ["/list"]},
    "network": {"allowedDomains": ["list.test"], "allowManagedDomainsOnly": false}}}`

func summary(p *profiles.Profile) string {
	hosts := func(list []profiles.Text) (names []string) {
		for _, host := range list {
			names = append(names, host.Value)
		}
		return slices.Sorted(slices.Values(names))
	}
	return fmt.Sprint(hosts(p.Network.Allow), hosts(p.Network.Ask), hosts(p.Network.Deny), " read: ",
		spellings(p.Filesystem.Read), "; write: ", spellings(p.Filesystem.Write), "; ", p.Weak.On, " ",
		p.Network.OtherSockets.Value)
}

func TestManagedSettingsWinInEveryOrder(t *testing.T) {
	const hosts = "[list.test rule.test] [ask.test] [no.test] "
	for text, want := range map[string]string{
		`{"model": "m"}`: hosts + "read: /rule /list; write: . /edit; true open",
		`{"sandbox": {"enableWeakerNestedSandbox": false, "network": {"allowAllUnixSockets": false}}}`: hosts +
			"read: /rule /list; write: . /edit; false closed",
		`{"sandbox": {"network": {"allowManagedDomainsOnly": true, "allowedDomains": ["corp.test"]}}}`: "" +
			"[corp.test] [] [ask.test no.test] read: /rule /list; write: . /edit; true open",
		`{"sandbox": {"network": {"allowManagedDomainsOnly": true, "httpProxyPort": 1}}}`: "" +
			"[] [] [ask.test no.test] read: /rule /list; write: . /edit; true open",
		`{"sandbox": {"filesystem": {"allowManagedReadPathsOnly": true}}}`: hosts + "read: ; write: . /edit; true open",
		`{"allowManagedPermissionRulesOnly": true}`: "" +
			"[list.test] [ask.test] [no.test] read: /list; write: .; true open",
	} {
		root := t.TempDir()
		project := write(t, root+"/.claude/settings.json", projectSettings)
		for _, name := range []string{"/managed-settings.json", "/managed-settings.d/10-team.json"} {
			company := write(t, root+name, text)
			for _, files := range [][]string{{company, project}, {project, company}} {
				var notes Notes
				imported, importErr := Import(files, &Notes{})
				loaded, err := Load(files, "", &notes)
				if importErr != nil || err != nil {
					t.Fatal(importErr, err)
				}
				if summary(imported) != want || summary(loaded) != want {
					t.Errorf("%s in %s:\nimported %s\nloaded   %s\nwant     %s", text, files,
						summary(imported), summary(loaded), want)
				}
				isNamed := strings.Contains(strings.Join(notes.Warnings, "\n"), "because of "+company)
				if isNamed == strings.Contains(text, "model") {
					t.Errorf("%s: the warnings are %q", text, notes.Warnings)
				}
			}
		}
	}
}

func TestSettingsAreTranslatedForTheCallerAndNotTheProcess(t *testing.T) {
	t.Setenv("OURS", "value")
	home := t.TempDir()
	write(t, home+"/token", "value")
	write(t, home+"/project/src", "")
	write(t, home+"/project/s.json", `{"permissions": {"allow": ["Edit(/src)", "WebFetch(domain:a.test)"]},
		"credentials": {"envVars": [{"name": "OURS", "mode": "mask"}, {"name": "THEIRS", "mode": "mask"}],
		"files": [{"path": "~/token", "mode": "mask"}]}}`)
	write(t, home+"/s.json", `{"network": {"allowedDomains": []}}`)
	loadIn := func(folder string) *profiles.Profile {
		loader := profiles.Loader{Env: []string{"HOME=" + home, "THEIRS=value"}, Dir: folder}
		load := func(l profiles.Loader) (*profiles.Profile, error) { return l.Load("s.json") }
		p, err := LoadWith(loader, load, "", &Notes{})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	p := loadIn(home + "/project")
	if len(p.Secrets) != 2 || p.Secrets[0].Name != "THEIRS" || spellings(p.Filesystem.Write) != ". ./src" {
		t.Errorf("got the secrets %v and the grants %s", p.Secrets, spellings(p.Filesystem.Write))
	}
	if granted := spellings(loadIn(home).Filesystem.Read); granted != "" {
		t.Errorf("in the caller's home folder, %q is granted", granted)
	}
}
