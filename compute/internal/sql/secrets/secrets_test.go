package secrets

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

func TestMaskHidesSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 'a', url, user FROM t WHERE password_age > 3":    "",
		"SELECT * FROM url('https://host/f.csv')":                "",
		"SELECT * FROM url('https://u:p@host/f.csv'), t":         "SELECT * FROM url('[HIDDEN]'), t",
		"SELECT * FROM url('https://host/f?sig=1')":              "SELECT * FROM url('[HIDDEN]')",
		"FROM s3('s3://b/k', 'id', concat('k', 'ey')) WHERE 'x'": "FROM s3('s3://b/k', '[HIDDEN]', concat('[HIDDEN]', '[HIDDEN]')) WHERE 'x'",
		"SELECT decrypt('aes', c, 'key'), 'x'":                   "SELECT decrypt('aes', c, '[HIDDEN]'), 'x'",
		"ALTER USER u IDENTIFIED BY $$p$$":                       "ALTER USER u IDENTIFIED BY '[HIDDEN]'",
		"CREATE USER u IDENTIFIED BY 'unclosed":                  "CREATE USER u IDENTIFIED BY '[HIDDEN]'",
		`CREATE USER u IDENTIFIED BY "p"`:                        "CREATE USER u IDENTIFIED BY '[HIDDEN]'",
		"ALTER USER u IDENTIFIED BY p-1 2":                       "ALTER USER u IDENTIFIED BY '[HIDDEN]'",
		"MODIFY SETTING `kafka_sasl_password` = 'p'":             "MODIFY SETTING `kafka_sasl_password` = '[HIDDEN]'",
		"ENGINE IcebergS3('s3://b', 'id') SETTINGS a = 'x'":      "ENGINE IcebergS3('s3://b', '[HIDDEN]') SETTINGS a = '[HIDDEN]'",
		"MODIFY SETTING storage_auth_header = 'h'":               "MODIFY SETTING storage_auth_header = '[HIDDEN]'",
		"SOURCE(CLICKHOUSE(PASSWORD 'p' TABLE 't'))":             "SOURCE(CLICKHOUSE(PASSWORD '[HIDDEN]' TABLE 't'))",
	} {
		if want == "" {
			want = text
		}
		if got := Mask(sqltext.Parse(text)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMaskCallsLeavesOtherStrings(t *testing.T) {
	const text = "SELECT encrypt('aes', s, %s) FROM t WHERE secret = 'no' AND identified AND s = 'x'"
	if got := MaskCalls(fmt.Sprintf(text, "'key'")); got != fmt.Sprintf(text, hidden) {
		t.Errorf("got %s", got)
	}
}
