package credential

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// KeyEnv names the environment variable that holds an operator's keys.
const KeyEnv = "TIDEHOUSE_ENCRYPTION_KEY"

// A key is not stretched, so it must be too long to guess. Each is tried in turn on what is decrypted.
const minKeyBytes, maxKeys = 32, 8

// Supplied returns an operator's keys as they are at present. It is nil if there are none.
type Supplied func() []string

// Load returns the keys of KeyEnv's value, or else follows a file.
func Load(value, path string, log *slog.Logger) (Supplied, error) {
	switch {
	case value == "" && path == "":
		return nil, nil
	case value != "" && path != "":
		return nil, fmt.Errorf("set %s or %s, not both", KeyEnv, KeyEnv+secret.FileSuffix)
	case path != "":
		file, err := secret.Follow(path, parseKeys, log)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", KeyEnv+secret.FileSuffix, err)
		}
		return file.Get, nil
	}
	keys, err := parseKeys(value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KeyEnv, err)
	}
	return func() []string { return keys }, nil
}

func parseKeys(text string) ([]string, error) {
	keys := strings.Fields(text)
	if len(keys) == 0 || len(keys) > maxKeys || slices.ContainsFunc(keys, func(key string) bool { return len(key) < minKeyBytes }) {
		return nil, fmt.Errorf("want 1 to %d keys, each of at least %d random characters and no space, as from `openssl rand -hex 32`",
			maxKeys, minKeyBytes)
	}
	return keys, nil
}

// NewKey returns a random key.
func NewKey() string {
	key := make([]byte, 32)
	rand.Read(key)
	return hex.EncodeToString(key)
}

// Keys encrypt with their first, and decrypt with any. They are safe for concurrent use.
type Keys struct {
	ciphers []cipher.AEAD
	// Fingerprint differs for any other keys, or order of them.
	Fingerprint []byte
}

// NewKeys takes one key or more.
func NewKeys(texts ...string) (*Keys, error) {
	fingerprint := sha256.Sum256([]byte("tidehouse key list\n" + strings.Join(texts, "\n")))
	k := &Keys{Fingerprint: fingerprint[:]}
	for _, text := range texts {
		key, err := hkdf.Key(sha256.New, []byte(text), nil, "tidehouse stored secrets", 32)
		if err != nil {
			return nil, err
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		k.ciphers = append(k.ciphers, aead)
	}
	return k, nil
}

func (k *Keys) open(encrypted, boundTo []byte) (value string, ok bool) {
	for _, aead := range k.ciphers {
		if plain, err := aead.Open(nil, nil, encrypted, boundTo); err == nil {
			return string(plain), true
		}
	}
	return "", false
}
