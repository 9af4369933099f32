package kafkaconn

import (
	"strings"
	"testing"
)

func TestALoginGoesOnlyWhereItsLineSays(t *testing.T) {
	logins, err := parseLogins("# ours\n\na:1,b:1 sasl_ssl PLAIN first hush\r\na:1,c:1 sasl_ssl PLAIN second hush")
	if err != nil {
		t.Fatal(err)
	}
	for asked, want := range map[string]string{
		"a:1 SASL_SSL plain": "first", "a:1,b:1 sasl_ssl PLAIN": "first", "c:1 sasl_ssl PLAIN": "second",
		"a:1,own:1 sasl_ssl PLAIN": "", "a:2 sasl_ssl PLAIN": "", "a:1 sasl_plaintext PLAIN": "", "a:1 sasl_ssl SCRAM-SHA-256": "",
	} {
		f := strings.Fields(asked)
		if user, _, err := logins.find(Config{Brokers: strings.Split(f[0], ","), Protocol: f[1], Mechanism: f[2]}); user != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v, want %q", asked, user, err, want)
		}
	}
	for _, text := range []string{"\n", "a:1 user hush"} {
		if _, err := parseLogins(text); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("the file %q: %v", text, err)
		}
	}
}
