package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/carrel-sandbox/carrel/internal/tools/srt"
	"github.com/carrel-sandbox/carrel/profiles"
)

// profileFlags are the flags that choose a profile and add to it.
type profileFlags struct {
	profiles, read, write, allow, env repeated
}

// profileChoice makes two flags, as package cli would set an alias's value twice.
func profileChoice(into *repeated) []cli.Flag {
	return []cli.Flag{
		&cli.GenericFlag{Name: "profile", Value: into, Usage: "use the profile `NAME|FILE` (repeatable)"},
		&cli.GenericFlag{Name: "p", Value: into, Usage: "short for --profile `NAME|FILE`"},
	}
}

func (f *profileFlags) flags() []cli.Flag {
	return append(profileChoice(&f.profiles),
		&cli.GenericFlag{Name: "read", Value: &f.read, Usage: "also grant reading `PATH` (repeatable)"},
		&cli.GenericFlag{Name: "write", Value: &f.write, Usage: "also grant writing `PATH` (repeatable)"},
		&cli.GenericFlag{Name: "allow", Value: &f.allow, Usage: "also allow `HOST[:PORT]` (repeatable)"},
		&cli.GenericFlag{Name: "env", Value: &f.env, Usage: "pass or set the variable `NAME[=VALUE]` (repeatable)"},
		&cli.StringFlag{Name: "name", Usage: "call the agent `NAME`"},
		&cli.StringFlag{Name: "cwd", Usage: "start in `DIR`"},
		boolFlag("draft", "keep the changes to the working directory's write grant in a draft"),
	)
}

// loadProfiles reads profiles, among which may be settings of srt or Claude Code.
func loadProfiles(c *cli.Context, references []string) (*profiles.Profile, error) {
	var notes srt.Notes
	profile, err := srt.Load(references, c.String("cwd"), &notes)
	if !c.Bool("quiet") {
		for _, warning := range notes.Warnings {
			say(warning)
		}
	}
	return profile, err
}

// load reads the profiles and applies the flags on top. Even with an error, the
// profile has the flags, so that the refusal can be logged.
func (f *profileFlags) load(c *cli.Context) (*profiles.Profile, error) {
	p, err := loadProfiles(c, f.profiles)
	if err != nil {
		p = &profiles.Profile{}
	}
	text := func(flag, value string) profiles.Text {
		origin := profiles.Origin{Key: "--" + flag}
		if value == "" && err == nil {
			err = origin.Errorf("the value is empty; is a shell variable unset?")
		}
		return profiles.Text{Value: value, Origin: origin}
	}
	path := func(flag, value string) profiles.Path {
		return profiles.Path{Path: value, Origin: text(flag, value).Origin}
	}
	for _, value := range f.read {
		p.Filesystem.Read = append(p.Filesystem.Read, path("read", value))
	}
	for _, value := range f.write {
		p.Filesystem.Write = append(p.Filesystem.Write, path("write", value))
	}
	for _, value := range f.allow {
		p.Network.Allow = append(p.Network.Allow, text("allow", value))
	}
	for _, entry := range f.env {
		if name, value, isSet := strings.Cut(entry, "="); isSet {
			origin := text("env", entry).Origin
			p.Env.Set = append(p.Env.Set, profiles.Pair{Name: name, Value: value, Origin: origin})
		} else {
			p.Env.Pass = append(p.Env.Pass, text("env", name))
		}
	}
	settings := map[string]*profiles.Text{"name": &p.Name, "cwd": &p.Workdir, "log": &p.Log, "backend": &p.Backend}
	for flag, setting := range settings {
		if c.IsSet(flag) {
			*setting = text(flag, c.String(flag))
		}
	}
	if c.Bool("draft") {
		p.Filesystem.DraftWorkdir = profiles.Switch{Set: true, On: true, Origin: profiles.Origin{Key: "--draft"}}
	}
	if c.IsSet("weak") {
		p.Weak = profiles.Switch{Set: true, On: c.Bool("weak"), Origin: profiles.Origin{Key: "--weak"}}
	}
	return p, err
}
