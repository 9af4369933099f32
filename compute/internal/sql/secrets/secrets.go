// Package secrets hides the secrets in SQL that is shown or logged, and keeps SQL with hidden secrets from being stored.
package secrets

import (
	"regexp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
)

const hidden = "'[HIDDEN]'"

// secretInAddress finds a URL's user information and its query, which may hold a signature.
var secretInAddress = regexp.MustCompile(`//[^/]*@|[?;].+`)

// Mask hides what may be a secret in SQL: any string after IDENTIFIED or PASSWORD, the keys of ciphers, and
// the arguments of outside sources apart from a plain address. It errs towards hiding, and takes any text.
func Mask(t *sqltext.Text) string { return mask(t, true) }

// MaskCalls hides only the secrets in the arguments of functions. It is for definitions, which people dump and run again.
func MaskCalls(sql string) string { return mask(sqltext.Parse(sql), false) }

func mask(t *sqltext.Text, byWords bool) string {
	var edits []sqltext.Edit
	until, address, nested := 0, -1, false
	for i := range t.Len() {
		token := t.At(i)
		if token.Kind == sqltext.Punct || token.Kind == sqltext.Number {
			continue
		}
		name := strings.ToLower(token.Text)
		switch called := t.At(i + 1).Is("("); {
		case token.Kind == sqltext.String || token.Kind == sqltext.Unclosed:
			nested = nested || strings.ContainsAny(token.Text, "(@")
			if i < until && (i != address || secretInAddress.MatchString(token.Text)) {
				edits = append(edits, sqltext.Edit{From: i, To: i + 1, With: hidden})
			}
		case called && (resolve.ReachesOutside(token.Value()) || credential.TakesKey(name)) && !strings.HasPrefix(name, "cluster"):
			until, address = max(until, t.Skip(i+1)), i+2
		case !byWords:
		case called && token.Is("IcebergS3", "Iceberg", "DataLakeCatalog"):
			until, address = t.Len(), i+2
		case token.Is("BY") && until == t.Len() && t.At(i+1).Kind != sqltext.String && i+1 < t.Len() && t.At(1).Is("USER", "OR"):
			// A password in the wrong quotes, or in none, has no known end.
			return t.Apply(append(edits, sqltext.Edit{From: i + 1, To: t.Len(), With: hidden}))
		case token.Is("IDENTIFIED"), token.Is("ENGINE") &&
			t.At(i+2).Is("S3", "URL", "MySQL", "PostgreSQL", "Kafka", "MongoDB", "AzureBlobStorage"):
			until = t.Len()
		case token.IsName() && (strings.Contains(name, "password") || strings.Contains(name, "secret") || resolve.IsLakeSecret(name)):
			until = max(until, i+3)
		}
	}
	if byWords && (nested || until > 0) { // A secret may also come by an alias, or be in SQL or a URL within a string.
		return credential.MaskSQL(t.Apply(edits))
	}
	return t.Apply(edits)
}

// CheckUnmasked refuses a definition that was copied from where its keys are hidden, such as SHOW CREATE. It would
// work, and store wrong values.
func CheckUnmasked(t *sqltext.Text) error {
	if credential.Unfilled(t.Source) {
		return cherr.New(cherr.BadArguments, "The statement has %s for a secret. Put the secret in its place", credential.Placeholder)
	}
	if !strings.Contains(t.Source, hidden) {
		return nil
	}
	for i, until := 0, 0; i < t.Len(); i++ {
		if t.At(i).Is("HMAC", "encrypt", "decrypt", "tryDecrypt", "aes_encrypt_mysql", "aes_decrypt_mysql") && t.At(i+1).Is("(") {
			until = max(until, t.Skip(i+1))
		}
		if i < until && t.At(i).Text == hidden {
			return cherr.New(cherr.BadArguments, "The statement has %s for a key, as SHOW CREATE prints it. Put the key in its place",
				hidden)
		}
	}
	return nil
}
