package certs_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
)

func TestSystemAuthoritiesAreEachCertificateOnceAndNothingElse(t *testing.T) {
	var files []string
	var texts [][]byte
	for range 3 {
		a, err := certtest.NewAuthority(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(a.File)
		if err != nil {
			t.Fatal(err)
		}
		files, texts = append(files, a.File), append(texts, text)
	}
	const litter = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n" +
		"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
	linked, copied := t.TempDir(), t.TempDir()
	if err := errors.Join(
		os.Symlink(files[1], filepath.Join(linked, "one.pem")), os.Symlink("one.pem", filepath.Join(linked, "1a2b3c4d.0")),
		os.Symlink("/nowhere/gone.pem", filepath.Join(linked, "gone.pem")), os.Mkdir(filepath.Join(linked, "java"), 0o700),
		os.WriteFile(filepath.Join(copied, "mixed.crt"), slices.Concat([]byte(litter), texts[0], texts[2]), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", files[0])
	t.Setenv("SSL_CERT_DIR", linked+":/nowhere:"+copied)
	if got, want := certs.SystemAuthorities(), slices.Concat(texts...); !bytes.Equal(got, want) {
		t.Errorf("the authorities are\n%s\nwant\n%s", got, want)
	}
}
