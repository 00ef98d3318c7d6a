package inspect

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"slices"
	"time"
)

const day = 24 * time.Hour

// Authority is the certificate authority that one sandbox trusts. Its key is never written anywhere.
type Authority struct {
	Root         *x509.Certificate
	key, hostKey *ecdsa.PrivateKey
}

// NewAuthority returns one whose name constraints permit only some domains, with the
// names below them, and some addresses. The domain "" lifts both constraints.
func NewAuthority(domains []string, addresses []netip.Prefix) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	hostKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &Authority{key: key, hostKey: hostKey}
	root := &x509.Certificate{
		// A name of its own, since a sandbox within a sandbox trusts two.
		Subject:   pkix.Name{Organization: []string{"carrel"}, CommonName: "carrel run " + rand.Text()[:12]},
		NotBefore: time.Now().Add(-day), NotAfter: time.Now().Add(3650 * day),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if !slices.Contains(domains, "") {
		constrain(root, domains, addresses)
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, &a.key.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	a.Root, err = x509.ParseCertificate(der)
	return a, err
}

// constrain bounds both kinds of name, because a kind that is not mentioned is free.
func constrain(root *x509.Certificate, domains []string, addresses []netip.Prefix) {
	root.PermittedDNSDomainsCritical = true
	root.PermittedDNSDomains = slices.Compact(slices.Sorted(slices.Values(domains)))
	if len(domains) == 0 {
		root.PermittedDNSDomains = []string{"invalid"}
	}
	network := func(p netip.Prefix) *net.IPNet {
		return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
	}
	for _, prefix := range addresses {
		root.PermittedIPRanges = append(root.PermittedIPRanges, network(prefix))
	}
	if len(addresses) == 0 {
		root.ExcludedIPRanges = []*net.IPNet{
			network(netip.PrefixFrom(netip.IPv4Unspecified(), 0)),
			network(netip.PrefixFrom(netip.IPv6Unspecified(), 0)),
		}
	}
}

// ServerConfig is for one connection, with a fresh certificate for a name or an address.
func (a *Authority) ServerConfig(host string) (*tls.Config, error) {
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"carrel"}},
		NotBefore: time.Now().Add(-day), NotAfter: time.Now().Add(7 * day),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if addr := net.ParseIP(host); addr != nil {
		leaf.IPAddresses = []net.IP{addr}
	} else {
		leaf.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.Root, &a.hostKey.PublicKey, a.key)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: a.hostKey}},
		MinVersion:   tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	}, err
}
