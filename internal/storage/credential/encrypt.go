package credential

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Encrypt returns a record as it is stored, with every secret in it encrypted. It changes nothing of m, and shares with
// it all that holds no secret.
func Encrypt[M proto.Message](k *Keys, m M) M { return replaceHolders(m, k.encrypt) }

// Decrypt undoes Encrypt. A secret that no key opens stays as it is stored, so that a later key can.
func Decrypt[M proto.Message](k *Keys, m M) M { return replaceHolders(m, k.decrypt) }

// stored returns the encrypted value of a place. One whose place has been given another value since does not count.
func stored(h holder, p place) *storev1.Secret {
	for _, s := range h.GetSecrets() {
		if s.Place == p.name && strings.Contains(p.value, Placeholder) {
			return s
		}
	}
	return nil
}

// binding returns what each secret of a holder, as stored, is authenticated with. A secret opens only in its own place, and
// beside the same settings or SQL, so it cannot be led to another server. A table's name and id are left out: a restore changes them.
func binding(h holder, places []place) func(place) []byte {
	others := sha256.New()
	for _, p := range places {
		if !p.remark {
			fmt.Fprintf(others, "%d:%s%d:%s", len(p.name), p.name, len(p.value), p.value)
		}
	}
	digest := others.Sum(nil)
	return func(p place) []byte {
		if p.remark {
			return fmt.Appendf(nil, "%s %s", proto.MessageName(h), p.name)
		}
		return fmt.Appendf(nil, "%s %s %x", proto.MessageName(h), p.name, digest)
	}
}

func (k *Keys) encrypt(h holder) holder {
	h = k.decrypt(h) // A key may have been supplied since the record was loaded, and must not be needed for ever.
	given, shown := placesOf(h), map[int]string{}
	for i, p := range given {
		// What is still encrypted stays so. But a new error's text may well quote the placeholder.
		if value := p.hide(p.value); value != p.value && (p.remark || stored(h, p) == nil) {
			shown[i] = value
		}
	}
	if len(shown) == 0 && len(h.GetSecrets()) == 0 {
		return h
	}
	out := proto.CloneOf(h)
	for i, p := range placesOf(out) {
		if value, hidden := shown[i]; hidden {
			p.set(value)
		}
	}
	boundTo := binding(out, placesOf(out))
	var secrets []*storev1.Secret
	for i, p := range given {
		if _, hidden := shown[i]; hidden {
			secrets = append(secrets, &storev1.Secret{Place: p.name, Encrypted: k.ciphers[0].Seal(nil, nil, []byte(p.value), boundTo(p))})
		} else if s := stored(h, p); s != nil {
			secrets = append(secrets, s)
		}
	}
	setSecrets(out, secrets)
	return out
}

func (k *Keys) decrypt(h holder) holder {
	if len(h.GetSecrets()) == 0 {
		return h
	}
	out := proto.CloneOf(h)
	places := placesOf(out)
	boundTo := binding(out, places)
	var unopened []*storev1.Secret
	for _, p := range places {
		s := stored(h, p)
		if s == nil {
			continue
		}
		switch value, ok := k.open(s.Encrypted, boundTo(p)); {
		case ok:
			p.set(value)
		case p.remove != nil:
			p.remove()
		default:
			unopened = append(unopened, s)
		}
	}
	setSecrets(out, unopened)
	return out
}

// Holds reports whether a record has a secret in it, encrypted or not, other than in the text of an error.
func Holds(m proto.Message) (holds bool) {
	replaceHolders(m, func(h holder) holder {
		holds = holds || slices.ContainsFunc(placesOf(h), func(p place) bool {
			return !p.remark && (stored(h, p) != nil || p.hide(p.value) != p.value)
		})
		return h
	})
	return holds
}
