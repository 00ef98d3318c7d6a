package filter

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/carrel-sandbox/carrel/filter/internal/endpoint"
	"github.com/carrel-sandbox/carrel/filter/internal/http1"
	"github.com/carrel-sandbox/carrel/filter/internal/socks"
	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/profiles"
)

// purpose tells a relayed HTTP request from a tunnel, since a company may have a proxy for each.
type purpose int

const (
	forTunnel purpose = iota
	forRequests
	// forSOCKS is a tunnel that was asked for by SOCKS5.
	forSOCKS
)

// upstream is the proxies outside that allowed traffic goes on through, if any.
type upstream struct {
	plain, tunnel, socks *proxyServer
	// exempt is NO_PROXY. It is nil if the profile named the proxy, and no exemptions.
	exempt func(endpoint.Target) bool
}

type proxyServer struct {
	address    string
	host       endpoint.Host
	tls, socks bool
	// authorization is a whole header line, or empty. It never goes inside.
	authorization string
	// login is the same for a SOCKS proxy, or nil.
	login *url.Userinfo
}

// addUpstream reads upstream_proxy, which serves every kind of traffic, and then upstream, which overrides it.
func (r *Rules) addUpstream(network profiles.Network, getenv func(string) string) (err error) {
	u := &r.upstream
	switch {
	case network.UpstreamProxy.Value != "":
		u.plain, err = parseProxySetting(network.UpstreamProxy, getenv)
		u.tunnel = u.plain
	// A profile without network has no use for the caller's proxy, however it is spelled.
	case len(r.reachable()) > 0:
		*u, err = callersUpstream(getenv)
	}
	settings := network.Upstream
	if err == nil && settings.HTTP.Value != "" {
		u.plain, err = parseProxySetting(settings.HTTP, getenv)
	}
	if err == nil && settings.HTTPS.Value != "" {
		u.tunnel, err = parseProxySetting(settings.HTTPS, getenv)
	}
	if err == nil && settings.SOCKS.Value != "" {
		u.socks, err = parseSOCKSSetting(settings.SOCKS)
	}
	if settings.NoProxy.Value != "" {
		u.exempt = parseNoProxy(settings.NoProxy.Value)
	}
	return err
}

// parseProxySetting returns nil for "none".
func parseProxySetting(source profiles.Text, getenv func(string) string) (*proxyServer, error) {
	if source.Value == "none" {
		return nil, nil
	}
	text, err := source.Expand(getenv)
	if err != nil {
		return nil, err
	}
	proxy, err := parseProxy(text)
	if err != nil {
		return nil, source.Origin.Errorf("%w", err)
	}
	return proxy, nil
}

func parseSOCKSSetting(source profiles.Text) (*proxyServer, error) {
	t, err := endpoint.ParseTarget(source.Value, 0)
	if err != nil {
		return nil, source.Origin.Errorf("write the SOCKS5 proxy as HOST:PORT")
	}
	return &proxyServer{address: t.String(), host: t.Host, socks: true}, nil
}

func callersUpstream(getenv func(string) string) (upstream, error) {
	inEitherCase := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	parseVariable := func(name string) (*proxyServer, error) {
		if inEitherCase(name) == "" {
			name = "ALL_PROXY"
		}
		text := inEitherCase(name)
		if text == "" {
			return nil, nil
		}
		proxy, err := parseProxy(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w, or set network.upstream_proxy: none", name, err)
		}
		return proxy, nil
	}
	plain, plainErr := parseVariable("HTTP_PROXY")
	tunnel, tunnelErr := parseVariable("HTTPS_PROXY")
	u := upstream{plain: plain, tunnel: tunnel}
	if plain != nil || tunnel != nil {
		u.exempt = parseNoProxy(inEitherCase("NO_PROXY"))
	}
	return u, cmp.Or(plainErr, tunnelErr)
}

// parseProxy never quotes text, which may hold a password.
func parseProxy(text string) (*proxyServer, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	malformed := errors.New("the proxy is not of the form http://[USER:PASSWORD@]HOST:PORT " +
		"(or https:// or socks5://); write it so, with any odd character of the password as %XX")
	address, err := url.Parse(text)
	if err != nil || strings.Trim(address.Path, "/") != "" || address.RawQuery != "" || address.Fragment != "" {
		return nil, malformed
	}
	defaultPort := endpoint.WebPort(address.Scheme)
	// With each of these the proxy looks names up. GNOME writes socks://.
	isSOCKS := slices.Contains([]string{"socks5", "socks5h", "socks"}, address.Scheme)
	if isSOCKS {
		defaultPort = SOCKSPort
	}
	t, err := endpoint.ParseTarget(address.Host, defaultPort)
	if defaultPort == 0 || err != nil {
		return nil, malformed
	}
	if isSOCKS {
		return &proxyServer{address: t.String(), host: t.Host, socks: true, login: address.User}, nil
	}
	proxy := &proxyServer{address: t.String(), host: t.Host, tls: address.Scheme == "https"}
	if address.User != nil {
		password, _ := address.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(address.User.Username() + ":" + password))
		proxy.authorization = "Proxy-Authorization: Basic " + login + "\r\n"
	}
	return proxy, nil
}

// parseNoProxy returns a test of whether a list in the form of NO_PROXY has a target.
func parseNoProxy(list string) func(endpoint.Target) bool {
	proxyFor := (&httpproxy.Config{HTTPProxy: "http://proxy", NoProxy: list}).ProxyFunc()
	return func(t endpoint.Target) bool {
		proxy, _ := proxyFor(&url.URL{Scheme: "http", Host: t.String()})
		return proxy == nil
	}
}

// choose returns the proxy for a target, or nil to connect directly. known are
// the target's addresses, if it is an address or is pinned.
func (u upstream) choose(t endpoint.Target, known []netip.Addr, purpose purpose) *proxyServer {
	proxy := u.tunnel
	exempt := u.exempt
	if purpose == forRequests {
		proxy = u.plain
	} else if purpose == forSOCKS && u.socks != nil {
		proxy = u.socks
		exempt = nil
	}
	switch {
	case proxy == nil, exempt != nil && exempt(t):
		return nil
	case len(known) == 0 || !known[0].IsLoopback():
		return proxy
	// Loopback means this machine's, so only a proxy on this machine can reach it.
	case exempt == nil && t.IsRemoteName() && (proxy.host.Name == endpoint.Localhost || proxy.host.Addr.IsLoopback()):
		return proxy
	}
	return nil
}

func (g *Gateway) dialProxy(ctx context.Context, proxy *proxyServer) (stream.Conn, error) {
	raw, err := g.dial(ctx, proxy.address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the upstream proxy: %w", err)
	}
	if !proxy.tls {
		return raw, nil
	}
	secured := tls.Client(raw, g.verifying(proxy.host.String()))
	if err := secured.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, fmt.Errorf("cannot trust the upstream proxy: %w", err)
	}
	return secured, nil
}

// requestTunnel turns a connection to a proxy into one to the route's target.
func requestTunnel(proxy *stream.Stream, way route) error {
	proxy.SetTimeout(dialTimeout)
	defer proxy.ClearTimeout()
	if way.proxy.socks {
		return socks.Connect(proxy, way.proxyTarget(), way.proxy.login)
	}
	const format = "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n"
	if _, err := fmt.Fprintf(proxy.Conn, format, way.proxyTarget(), way.proxy.authorization); err != nil {
		return err
	}
	reply, err := http1.ReadResponse(proxy)
	switch {
	case err != nil:
		return fmt.Errorf("the upstream proxy gave no answer: %w", err)
	case reply.Status/100 != 2:
		return upstreamRefused(reply)
	}
	return nil
}

// upstreamRefused gives only the status. A proxy's own error page can quote the request, password and all.
func upstreamRefused(reply *http1.Response) error {
	return fmt.Errorf("the upstream proxy answered %d", reply.Status)
}
