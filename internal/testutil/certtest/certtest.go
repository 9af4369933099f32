// Package certtest makes certificates for tests.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

// Authority signs certificates.
type Authority struct {
	// File holds its own certificate.
	File string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority keeps its files, and those that it issues, in dir.
func NewAuthority(dir string) (*Authority, error) {
	a := &Authority{File: filepath.Join(dir, "ca.pem")}
	var err error
	if a.cert, a.key, err = a.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}); err != nil {
		return nil, err
	}
	return a, write(a.File, "CERTIFICATE", a.cert.Raw)
}

// Issue writes a new certificate for a host, and its key, over any earlier ones of that name.
func (a *Authority) Issue(name, host string) (certs.Files, error) {
	template := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	cert, key, err := a.sign(template)
	if err != nil {
		return certs.Files{}, err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	base := filepath.Join(filepath.Dir(a.File), name)
	f := certs.Files{Cert: base + ".pem", Key: base + ".key", CA: a.File}
	return f, errors.Join(err, write(f.Cert, "CERTIFICATE", cert.Raw), write(f.Key, "PRIVATE KEY", keyBytes))
}

// sign makes a key and its certificate. The authority's first is its own.
func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

func write(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
