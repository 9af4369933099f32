package cherr

import "github.com/tidehouse/tidehouse/internal/storage/credential"

// MissingSecrets is the error for secrets that must be given again, and nil if there are none.
func MissingSecrets(m *credential.Missing) error {
	if m == nil {
		return nil
	}
	return New(BadArguments, "%s", m.Explain())
}
