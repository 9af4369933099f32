package auth

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// rounds makes a check take some 20 ms. Nodes remember the checks that have passed.
const rounds = 100_000

// NewPassword hashes a password with a fresh salt.
func NewPassword(text string) *storev1.Password {
	p := &storev1.Password{Salt: []byte(rand.Text()), Rounds: rounds}
	p.Hash = hash(p, text)
	return p
}

// PasswordMatches reports whether text is the password. A nil p stands for the empty password.
func PasswordMatches(p *storev1.Password, text string) bool {
	if p == nil {
		return text == ""
	}
	return subtle.ConstantTimeCompare(hash(p, text), p.Hash) == 1
}

func hash(p *storev1.Password, text string) []byte {
	if p.Rounds == 0 {
		sum := sha256.Sum256(append([]byte(text), p.Salt...))
		return sum[:]
	}
	key, err := pbkdf2.Key(sha256.New, text, p.Salt, int(p.Rounds), sha256.Size)
	if err != nil {
		panic(err) // It fails only for a length or a hash other than these.
	}
	return key
}
