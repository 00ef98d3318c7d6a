// Package trust makes the programs in a sandbox trust extra root certificates.
package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"

	"github.com/carrel-sandbox/carrel/internal/workspace/private"
	"github.com/carrel-sandbox/carrel/mount"
)

const (
	bundleName   = "/ca.pem"
	keystoreName = "/ca.jks"

	maxBundleSize = 8 << 20
)

// ReadRoots returns the certificates in a PEM or DER file.
func ReadRoots(path string) ([]*x509.Certificate, error) {
	encoded, err := readDER(path)
	if err != nil {
		return nil, err
	}
	roots := make([]*x509.Certificate, len(encoded))
	for i, der := range encoded {
		roots[i], err = x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("%s is not a certificate in PEM or DER: %w", path, err)
		}
	}
	return roots, nil
}

// readDER takes only the certificates. mitmproxy, for one, keeps its private key in the same file.
func readDER(path string) ([][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBundleSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBundleSize {
		return nil, fmt.Errorf("%s is larger than 8 MiB; list only the roots that are needed", path)
	}
	var found [][]byte
	block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	for block != nil {
		if block.Type == "CERTIFICATE" {
			found = append(found, block.Bytes)
		}
		block, rest = pem.Decode(rest)
	}
	if len(found) == 0 {
		return [][]byte{data}, nil
	}
	return found, nil
}

// systemRoots looks where the usual systems keep their roots.
func systemRoots() [][]byte {
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	} {
		if roots, err := readDER(path); err == nil {
			return roots
		}
	}
	return nil
}

// Files returns the trust stores that Variables point to. They contain the system's roots too, since each variable
// replaces a program's default.
func Files(roots []*x509.Certificate) []mount.File {
	if len(roots) == 0 {
		return nil
	}
	all := systemRoots()
	for _, root := range roots {
		all = append(all, root.Raw)
	}
	var bundle []byte
	for _, der := range all {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return []mount.File{
		{Path: private.OwnFolder + bundleName, Text: string(bundle)},
		{Path: private.OwnFolder + keystoreName, Text: string(keystore(all))},
		// wget with GnuTLS, as Debian builds it, reads none of the variables.
		{Path: private.OwnFolder + private.WgetConfig, Text: "ca_certificate = " + private.OwnFolder + bundleName + "\n"},
	}
}

// Variables point programs to the trust stores, which the backend has put in folder.
func Variables(folder string) map[string]string {
	variables := map[string]string{
		"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=" + folder + keystoreName,
		"SYSTEM_WGETRC":     folder + private.WgetConfig,
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE",
	} {
		variables[name] = folder + bundleName
	}
	return variables
}
