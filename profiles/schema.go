package profiles

import _ "embed"

//go:embed profile.schema.json
var jsonSchema string

// JSONSchema returns the description of the profile for editors.
func JSONSchema() string { return jsonSchema }

// schema maps each key to the place in p where its value goes. Lists append and
// scalars overwrite, so decoding several files into one Profile merges them.
func schema(p *Profile) fields {
	return fields{
		"name":    text(&p.Name),
		"extends": readEarlier,
		"workdir": location(&p.Workdir),
		"home":    location(&p.Home),
		"filesystem": mapping(fields{
			"system":        boolean(&p.Filesystem.System),
			"toolchains":    boolean(&p.Filesystem.Toolchains),
			"read":          paths(&p.Filesystem.Read),
			"write":         paths(&p.Filesystem.Write),
			"deny_read":     paths(&p.Filesystem.DenyRead),
			"deny_write":    paths(&p.Filesystem.DenyWrite),
			"overlay":       paths(&p.Filesystem.Overlay),
			"draft":         paths(&p.Filesystem.Draft),
			"private":       texts(&p.Filesystem.Private),
			"unprotect":     texts(&p.Filesystem.Unprotect),
			"quarantine":    boolean(&p.Filesystem.Quarantine),
			"protect_depth": amount(&p.Filesystem.ProtectDepth),
			"devices":       paths(&p.Filesystem.Devices),
		}),
		"network": mapping(fields{
			"allow":          texts(&p.Network.Allow),
			"deny":           texts(&p.Network.Deny),
			"ask":            texts(&p.Network.Ask),
			"ask_timeout":    amount(&p.Network.AskTimeout),
			"deny_reasons":   pairs(&p.Network.DenyReasons),
			"deny_resolved":  texts(&p.Network.DenyResolved),
			"hosts":          pairs(&p.Network.Hosts),
			"resolver":       text(&p.Network.Resolver),
			"upstream_proxy": text(&p.Network.UpstreamProxy),
			"upstream": mapping(fields{
				"http":     text(&p.Network.Upstream.HTTP),
				"https":    text(&p.Network.Upstream.HTTPS),
				"socks":    text(&p.Network.Upstream.SOCKS),
				"no_proxy": text(&p.Network.Upstream.NoProxy),
			}),
			"other_sockets": text(&p.Network.OtherSockets),
			"publish":       publications(&p.Network.Publish),
			"unix_sockets":  paths(&p.Network.UnixSockets),
			"ca":            paths(&p.Network.CA),
			"accept":        listings(&p.Network.Accept),
			"deny_requests": listings(&p.Network.DenyRequests),
			"requests":      listings(&p.Network.Requests),
		}),
		"secrets": secrets(&p.Secrets),
		"env": mapping(fields{
			"pass": texts(&p.Env.Pass),
			"deny": texts(&p.Env.Deny),
			"set":  pairs(&p.Env.Set),
			"path": texts(&p.Env.Path),
		}),
		"git": mapping(fields{
			"identity": boolean(&p.Git.Identity),
			"settings": boolean(&p.Git.Settings),
			"config":   pairs(&p.GitConfig),
			"push":     listings(&p.Network.Push),
		}),
		"limits": mapping(fields{
			"memory":    amount(&p.Limits.Memory),
			"processes": amount(&p.Limits.Processes),
			"cpus":      amount(&p.Limits.CPUs),
			"time":      amount(&p.Limits.Time),
			"tmp":       amount(&p.Limits.Tmp),
			"file_size": amount(&p.Limits.FileSize),
			"draft":     amount(&p.Limits.Draft),
		}),
		"log":     location(&p.Log),
		"trace":   boolean(&p.Trace),
		"nested":  boolean(&p.Nested),
		"backend": text(&p.Backend),
		"weak":    boolean(&p.Weak),
	}
}

// pathSchema is the long form of an entry in a list of paths.
func pathSchema(path *Text, optional, shared, final, yields *Switch) fields {
	return fields{
		"path":     location(path),
		"optional": boolean(optional),
		"shared":   boolean(shared),
		"final":    boolean(final),
		"yields":   boolean(yields),
	}
}

// publicationSchema is the long form of an entry of network.publish.
func publicationSchema(port *Text, shared *Switch) fields {
	return fields{"port": amount(port), "shared": boolean(shared)}
}

func secretSchema(s *Secret) fields {
	return fields{
		"from_env":  text(&s.FromEnv),
		"from_file": location(&s.FromFile),
		"hosts":     texts(&s.Hosts),
		"extract":   text(&s.Extract),
		"mask_file": boolean(&s.MaskFile),
		"exclusive": boolean(&s.Exclusive),
	}
}
