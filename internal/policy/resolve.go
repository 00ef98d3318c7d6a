package policy

import (
	"cmp"
	"crypto/x509"
	"errors"
	"io/fs"
	"slices"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/policy/environ"
	"github.com/carrel-sandbox/carrel/internal/policy/secrets"
	"github.com/carrel-sandbox/carrel/internal/policy/trust"
	"github.com/carrel-sandbox/carrel/internal/supervisor/limits"
	"github.com/carrel-sandbox/carrel/mount"
	"github.com/carrel-sandbox/carrel/profiles"
)

// Resolve returns the policy of a profile. It reads the host's files and changes nothing. system is the one that
// filesystem.system stands for.
func Resolve(profile *profiles.Profile, who Caller, system mount.System) (*Policy, error) {
	r, err := newResolver(profile, who, system)
	if err != nil {
		return nil, err
	}
	return r.resolve()
}

// ResolveStaying is Resolve for a sandbox that outlives its commands.
func ResolveStaying(profile *profiles.Profile, who Caller, system mount.System) (*Policy, error) {
	r, err := newResolver(profile, who, system)
	if err != nil {
		return nil, err
	}
	r.stays = true
	return r.resolve()
}

// resolver builds one Policy, and is then dropped.
type resolver struct {
	expander
	// profile is a private copy.
	profile *profiles.Profile
	system  mount.System
	user    account
	// stays means that the sandbox outlives its commands.
	stays bool
	// foreseen are missing folders that count as empty ones, for Foresee and CreateWorkdir.
	foreseen []string
	// survey is set only by Foresee.
	survey *mount.Survey

	gitFiles []mount.File
	policy   Policy
}

func newResolver(profile *profiles.Profile, who Caller, system mount.System) (*resolver, error) {
	name, err := profile.AgentName()
	if err != nil {
		return nil, err
	}
	r := &resolver{expander: newExpander(profile, who), system: system, user: accountOf(who)}
	r.profile = deepCopy(profile)
	r.workdir, err = r.location(profile.Workdir)
	if err != nil {
		return nil, err
	}
	r.policy = Policy{
		Name:       name,
		Caller:     who,
		Home:       r.user.home,
		Quarantine: profile.Filesystem.Quarantine.On,
		Trace:      profile.Trace.On,

		ExplainWrites: profile.Trace.Or(true),
		Profiles:      r.profile.Given,
		ProfileFile:   profile.OwnFile,
		system:        system,
		temporary:     cmp.Or(profile.Filesystem.Temporary.Value, "/tmp"),
		expander:      r.expander,
		network:       r.profile.Network,
	}
	return r, nil
}

// resolve lists the steps in order. Each may use what the earlier ones have put in r.policy.
func (r *resolver) resolve() (*Policy, error) {
	for _, step := range []func() error{
		r.resolveHosts,
		r.resolveLimits,
		r.resolveHints,
		r.resolveSecrets,
		r.resolveFiles,
		r.resolveWorkdir,
		r.resolveLog,
		r.resolveRoots,
		r.resolveInspection,
		r.resolveEnvironment,
		r.resolveGit,
		r.resolvePlan,
		r.extendPath,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return new(r.policy), nil
}

func (r *resolver) resolveHosts() (err error) {
	r.policy.Hosts, err = filter.Compile(r.profile.Network, r.lookUp)
	return err
}

func (r *resolver) resolveLimits() (err error) {
	r.policy.Limits, err = limits.Parse(r.profile.Limits)
	if err != nil {
		return err
	}
	r.policy.draftLimit, err = limits.ParseDraft(r.profile.Limits.Draft)
	return err
}

func (r *resolver) resolveSecrets() error {
	for _, secret := range r.profile.Secrets {
		if err := secrets.Check(secret, r.profile.Env); err != nil {
			return err
		}
		source := secrets.Source{Secret: secret, Variable: r.caller.Getenv(secret.FromEnv.Value)}
		if secret.FromFile.Value != "" {
			var err error
			source.Path, err = r.path(secret.FromFile)
			if err != nil {
				return err
			}
		}
		r.policy.secrets = append(r.policy.secrets, source)
	}
	return nil
}

func (r *resolver) resolveRoots() error {
	for _, entry := range r.profile.Network.CA {
		path, err := r.path(profiles.Text{Value: entry.Path, Origin: entry.Origin})
		if err != nil {
			return err
		}
		roots, err := trust.ReadRoots(path)
		if entry.Optional && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return entry.Origin.Errorf("%w", err)
		}
		r.policy.Roots = append(r.policy.Roots, roots...)
	}
	return nil
}

func (r *resolver) resolveInspection() (err error) {
	sources := r.policy.secrets
	files := r.policy.Files
	r.policy.SecretFiles, err = sources.Locate(files)
	if err != nil {
		return err
	}
	value := func(secret profiles.Secret) (string, error) { return sources.Value(secret.Name, files) }
	r.policy.Inspection, err = filter.NewInspection(r.policy.Hosts, r.profile.Secrets, value)
	return err
}

// resolvePlan adds the files that carrel generates, and cuts PATH to what the plan shows.
func (r *resolver) resolvePlan() error {
	p := &r.policy
	p.generated = slices.Concat(
		r.user.etcFiles(),
		r.user.sshSettings(p.Files),
		trust.Files(r.rootsInside()),
		r.gitFiles,
		p.hintFiles(),
		r.masker().MaskedFiles(),
	)
	p.Plan = p.Files.Plan(p.generated...)
	p.Path = cmp.Or(p.variables.Set["PATH"], visiblePath(r.caller.Path(), p.Files, p.Plan))
	return p.checkLimitsCannotBeLifted()
}

// rootsInside adds the run's own root, which the gateway itself does not trust.
func (r *resolver) rootsInside() []*x509.Certificate {
	if r.policy.Inspection == nil {
		return r.policy.Roots
	}
	return append(slices.Clip(r.policy.Roots), r.policy.Inspection.Root())
}

func (r *resolver) resolveEnvironment() (err error) {
	p := &r.policy
	p.variables, err = environ.Select(r.profile.Env, r.caller.Variables())
	if err != nil {
		return err
	}
	r.masker().MaskVariables(p.variables, r.profile.Env.Pass)
	return nil
}

func (r *resolver) masker() secrets.Masker {
	p := &r.policy
	if len(p.secrets) == 0 {
		return secrets.Masker{}
	}
	return secrets.Masker{Sources: p.secrets, Files: p.Files, Placeholders: p.Inspection.StandIns()}
}
