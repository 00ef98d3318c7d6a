package srt

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/profiles"
)

// YAML writes all that Import can set. Each line says where it came from.
func YAML(p *profiles.Profile, title string) string {
	files, network := p.Filesystem, p.Network
	return "# " + textutil.Escape(title) + "\n" + strings.Join(slices.Concat(
		section("filesystem",
			flag("toolchains", files.Toolchains),
			pathList("read", files.Read), pathList("write", files.Write),
			pathList("deny_read", files.DenyRead), pathList("deny_write", files.DenyWrite),
			[]string{line("protect_depth: "+files.ProtectDepth.Value, files.ProtectDepth.Origin)},
			textList("unprotect", files.Unprotect), flag("quarantine", files.Quarantine)),
		section("network",
			textList("allow", network.Allow), textList("ask", network.Ask), textList("deny", network.Deny),
			pairs("deny_reasons", network.DenyReasons), textList("deny_resolved", network.DenyResolved),
			listings("requests", network.Requests), listings("deny_requests", network.DenyRequests),
			scalar("upstream_proxy", network.UpstreamProxy),
			section("upstream",
				scalar("http", network.Upstream.HTTP), scalar("https", network.Upstream.HTTPS),
				scalar("socks", network.Upstream.SOCKS), scalar("no_proxy", network.Upstream.NoProxy)),
			pathList("unix_sockets", network.UnixSockets), scalar("other_sockets", network.OtherSockets),
			pathList("ca", network.CA)),
		section("secrets", each(p.Secrets, secret)),
		section("env", textList("deny", p.Env.Deny), pairs("set", p.Env.Set)),
		flag("nested", p.Nested), flag("weak", p.Weak),
	), "\n") + "\n"
}

func line(text string, from profiles.Origin) string {
	return text + "  # " + textutil.Escape(from.String())
}

// section has no lines if its parts have none.
func section(key string, parts ...[]string) []string {
	lines := []string{key + ":"}
	for _, part := range slices.Concat(parts...) {
		lines = append(lines, "  "+part)
	}
	if len(lines) == 1 {
		return nil
	}
	return lines
}

func each[T any](items []T, write func(T) []string) (lines []string) {
	for _, item := range items {
		lines = append(lines, write(item)...)
	}
	return lines
}

func flag(key string, s profiles.Switch) []string {
	if !s.Set {
		return nil
	}
	return []string{line(key+": "+strconv.FormatBool(s.On), s.Origin)}
}

func scalar(key string, t profiles.Text) []string {
	if t.Value == "" {
		return nil
	}
	return []string{line(fmt.Sprintf("%s: %+q", key, t.Value), t.Origin)}
}

func textList(key string, texts []profiles.Text) []string {
	return section(key, each(texts, func(t profiles.Text) []string {
		return []string{line(fmt.Sprintf("- %+q", t.Value), t.Origin)}
	}))
}

func pathList(key string, paths []profiles.Path) []string {
	return section(key, each(paths, func(p profiles.Path) []string {
		option := func(name string, on bool) string {
			if on {
				return ", " + name + ": true"
			}
			return ""
		}
		options := option("optional", p.Optional) + option("final", p.Final) + option("yields", p.Yields)
		return []string{line(fmt.Sprintf("- {path: %+q%s}", p.Path, options), p.Origin)}
	}))
}

// byName groups items, since a key may stand only once.
func byName[T any](items []T, name func(T) string, write func(key string, group []T) []string) []string {
	var names []string
	groups := map[string][]T{}
	for _, item := range items {
		if groups[name(item)] == nil {
			names = append(names, name(item))
		}
		groups[name(item)] = append(groups[name(item)], item)
	}
	return each(names, func(name string) []string { return write(strconv.QuoteToASCII(name), groups[name]) })
}

func pairs(key string, all []profiles.Pair) []string {
	name := func(p profiles.Pair) string { return p.Name }
	return section(key, byName(all, name, func(key string, group []profiles.Pair) []string {
		last := group[len(group)-1]
		return scalar(key, profiles.Text{Value: last.Value, Origin: last.Origin})
	}))
}

func listings(key string, all []profiles.Listing) []string {
	name := func(l profiles.Listing) string { return l.Name }
	return section(key, byName(all, name, func(key string, group []profiles.Listing) []string {
		var values []profiles.Text
		for _, listing := range group {
			values = append(values, listing.Values...)
		}
		return textList(key, values)
	}))
}

func secret(s profiles.Secret) []string {
	return section(strconv.QuoteToASCII(s.Name), scalar("from_env", s.FromEnv), scalar("from_file", s.FromFile),
		scalar("extract", s.Extract), flag("mask_file", s.MaskFile), textList("hosts", s.Hosts))
}
