package policy

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

const (
	bundleName   = "/ca.pem"
	keystoreName = "/ca.jks"

	maxBundleSize = 8 << 20
)

// systemBundles are where the usual systems keep their roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

func (r *resolver) readRoots() ([]*x509.Certificate, error) {
	var roots []*x509.Certificate
	for _, path := range r.profile.Network.CA {
		rule, err := r.rule(mount.Read, path)
		if err != nil {
			return nil, err
		}
		found, err := readCertificates(rule.Path)
		if path.Optional && errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, path.Origin.Errorf("%w", err)
		}
		for _, der := range found {
			root, err := x509.ParseCertificate(der)
			if err != nil {
				return nil, path.Origin.Errorf("%s is not a certificate in PEM or DER: %w", rule.Path, err)
			}
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// readCertificates takes only the certificates. mitmproxy, for one, keeps its
// private key in the same file.
func readCertificates(path string) ([][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBundleSize+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxBundleSize {
		return nil, errors.New(path + " is larger than 8 MiB; list only the roots that are needed")
	}
	var found [][]byte
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, block.Bytes)
		}
	}
	if len(found) == 0 {
		return [][]byte{data}, nil
	}
	return found, nil
}

// rootsInside adds the run's own root, which the gateway itself does not trust.
func (p *Policy) rootsInside() []*x509.Certificate {
	if p.Inspection == nil {
		return p.Roots
	}
	return append(slices.Clip(p.Roots), p.Inspection.Root())
}

// trustFiles holds the system's roots too, since each variable replaces the default.
func trustFiles(roots []*x509.Certificate) []mount.File {
	if len(roots) == 0 {
		return nil
	}
	var all [][]byte
	for _, path := range systemBundles {
		if all, _ = readCertificates(path); all != nil {
			break
		}
	}
	for _, root := range roots {
		all = append(all, root.Raw)
	}
	var bundle []byte
	for _, der := range all {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return []mount.File{{Path: private.OwnFolder + bundleName, Text: string(bundle)}, {Path: private.OwnFolder + keystoreName, Text: string(keystore(all))}}
}

func trustVariables(roots []*x509.Certificate, folder string) map[string]string {
	if len(roots) == 0 {
		return nil
	}
	variables := map[string]string{"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=" + folder + keystoreName}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE",
	} {
		variables[name] = folder + bundleName
	}
	return variables
}

// keystore writes certificates in the JKS format, as Java reads no PEM.
func keystore(certificates [][]byte) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	be := binary.BigEndian
	text := func(to []byte, s string) []byte { return append(be.AppendUint16(to, uint16(len(s))), s...) }
	store := be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, magic), version), uint32(len(certificates)))
	for i, der := range certificates {
		store = text(be.AppendUint32(store, trustedEntry), "root"+strconv.Itoa(i))
		store = text(be.AppendUint64(store, 0), "X.509")
		store = append(be.AppendUint32(store, uint32(len(der))), der...)
	}
	// The checksum covers Java's customary password in UTF-16, a fixed phrase, and the store.
	sum := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store))
	return append(store, sum[:]...)
}
