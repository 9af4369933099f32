package kubemetrics

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

// An authority is replaced when a twelfth of its life is left.
const authorityLife = 365 * 24 * time.Hour

func unlessRaced(err error) error {
	if kubeapi.Code(err) == http.StatusConflict {
		return nil
	}
	return err
}

// sharedAuthority returns the one in the Secret, after putting a new one there if it has none that lasts.
func (s *Server) sharedAuthority(ctx context.Context) (*tls.Certificate, error) {
	path := s.API.Path("v1", "secrets", s.Secret)
	for range 2 {
		var secret struct {
			Metadata kubeapi.Metadata
			Data     map[string][]byte
		}
		if err := s.API.Get(ctx, path, &secret); err != nil {
			return nil, err
		}
		stored, err := tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"])
		if err == nil && time.Until(stored.Leaf.NotAfter) > authorityLife/12 {
			return &stored, nil
		}
		fresh, err := newAuthority(time.Now())
		if err != nil {
			return nil, err
		}
		key, err := x509.MarshalPKCS8PrivateKey(fresh.PrivateKey)
		if err != nil {
			return nil, err
		}
		if err := unlessRaced(s.API.Patch(ctx, path, kubeapi.Object{
			"metadata": kubeapi.Object{"resourceVersion": secret.Metadata.ResourceVersion},
			"data":     kubeapi.Object{"ca.crt": certificatePEM(fresh), "ca.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})},
		})); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("something else keeps changing the Secret %s", s.Secret)
}

// certify gives the server a certificate for host, unless it has one from this authority. Its key stays in memory.
func (s *Server) certify(authority *tls.Certificate, host string) error {
	if own := s.own.Load(); own != nil && own.Leaf.CheckSignatureFrom(authority.Leaf) == nil && own.Leaf.VerifyHostname(host) == nil {
		return nil
	}
	own, err := sign(authority, &x509.Certificate{
		DNSNames: []string{host}, NotBefore: authority.Leaf.NotBefore, NotAfter: authority.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err == nil {
		s.own.Store(own)
	}
	return err
}

func newAuthority(now time.Time) (*tls.Certificate, error) {
	return sign(nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Tidehouse external metrics"}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// sign makes a key and its certificate, which without an authority is signed by itself.
func sign(authority *tls.Certificate, template *x509.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func certificatePEM(c *tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})
}
