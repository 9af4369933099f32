// Package certs makes TLS connections from PEM files, which may be replaced while the process runs.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// Files names what TLS needs. All of it is optional for a client.
type Files struct {
	// Cert is a certificate, followed by any intermediates, and Key is its private key.
	Cert, Key string
	// CA holds the authorities to trust instead of the system's.
	CA string
	// ServerName is what a server's certificate must name, instead of the host that was dialled.
	ServerName string
}

// Source follows a set of files. A nil Source stands for plain text. It is safe for concurrent use.
type Source struct {
	files Files
	log   *slog.Logger

	mu      sync.Mutex
	texts   texts // as last read, whether or not they were good
	current material
}

type texts struct{ cert, key, ca string }

type material struct {
	own   *tls.Certificate // nil for a client without one
	roots *x509.CertPool   // nil for the system's
}

// Load reads the files. log is told of a later change that cannot be used.
func Load(f Files, log *slog.Logger) (*Source, error) {
	if (f.Cert == "") != (f.Key == "") {
		return nil, errors.New("a TLS certificate and its key must be given together")
	}
	s := &Source{files: f, log: log}
	var err error
	if s.texts, err = f.read(); err == nil {
		s.current, err = f.parse(s.texts)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// LoadServer is Load for a program that listens. If f is empty, it returns nil.
func LoadServer(f Files, log *slog.Logger) (*Source, error) {
	switch {
	case f == Files{}:
		return nil, nil
	case f.Cert == "" || f.Key == "":
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	return Load(f, log)
}

// now reads the files for each handshake, which costs far more. A certificate and its key are seldom replaced at the
// same instant, so the last good ones stay until the new ones fit.
func (s *Source) now() material {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.files.read()
	if t == s.texts {
		return s.current
	}
	s.texts = t
	var fresh material
	if err == nil {
		fresh, err = s.files.parse(t)
	}
	if err != nil {
		s.log.Warn("keeping the earlier TLS files", "error", err)
		return s.current
	}
	s.current = fresh
	return fresh
}

func (f Files) read() (t texts, err error) {
	text := func(path string) string {
		if path == "" || err != nil {
			return ""
		}
		data, readErr := os.ReadFile(path)
		if readErr != nil {
			err = fmt.Errorf("read a TLS file: %w", readErr)
		}
		return string(data)
	}
	t = texts{text(f.Cert), text(f.Key), text(f.CA)}
	return t, err
}

func (f Files) parse(t texts) (m material, err error) {
	if f.Cert != "" {
		own, err := tls.X509KeyPair([]byte(t.cert), []byte(t.key))
		if err != nil {
			return m, fmt.Errorf("%s and %s are not a certificate and its key: %w", f.Cert, f.Key, err)
		}
		m.own = &own
	}
	if f.CA != "" {
		if m.roots = x509.NewCertPool(); !m.roots.AppendCertsFromPEM([]byte(t.ca)) {
			return m, fmt.Errorf("%s holds no certificate in PEM form", f.CA)
		}
	}
	return m, nil
}
