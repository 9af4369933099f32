package certs

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
)

// Where systems keep their authorities. crypto/x509 looks in the same places, and does not tell what it has found.
var (
	systemBundles = []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cacert.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
	}
	systemFolders = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}
)

// SystemAuthorities returns, as PEM, what this process trusts by default on Linux: SSL_CERT_FILE or else the system's
// bundle, and the files in the folders of SSL_CERT_DIR or else in the system's.
func SystemAuthorities() []byte {
	bundles, folders := systemBundles, systemFolders
	if file := os.Getenv("SSL_CERT_FILE"); file != "" {
		bundles = []string{file}
	}
	if list := os.Getenv("SSL_CERT_DIR"); list != "" {
		folders = strings.Split(list, ":")
	}
	return gather(bundles, folders)
}

// gather returns each certificate, once, of the first bundle that can be read and of all the folders. It leaves out
// keys, and anything malformed, for which OpenSSL would refuse the whole.
func gather(bundles, folders []string) (all []byte) {
	seen := map[string]bool{}
	add := func(path string) bool {
		text, err := os.ReadFile(path)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type != "CERTIFICATE" || len(block.Headers) > 0 || seen[string(block.Bytes)] {
				continue
			}
			seen[string(block.Bytes)] = true
			if _, err := x509.ParseCertificate(block.Bytes); err == nil {
				all = append(all, pem.EncodeToMemory(block)...)
			}
		}
		return err == nil
	}
	for _, path := range bundles {
		if add(path) {
			break
		}
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // No system has them all.
		for _, entry := range entries {
			// Most are further names for a file beside them.
			path := filepath.Join(folder, entry.Name())
			if target, err := os.Readlink(path); err != nil || strings.Contains(target, "/") {
				add(path)
			}
		}
	}
	return all
}
