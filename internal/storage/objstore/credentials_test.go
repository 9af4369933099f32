package objstore

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

func TestKeysFollowTheirFileAndOutlastABadOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credentials")
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_PROFILE",
		"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	synctest.Test(t, func(t *testing.T) {
		chain := credentialChain()
		for _, step := range []struct{ text, want string }{
			{"[default]\naws_access_key_id = a\naws_secret_access_key = 1\n", "a1"},
			{"", "a1"},
			{"[default]\naws_access_key_id = b\n", "a1"},
			{"[default]\naws_access_key_id = b\naws_secret_access_key = 2\n", "b2"},
		} {
			if err := os.WriteFile(path, []byte(step.text), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(secret.FreshFor)
			if got, err := chain.GetWithContext(nil); err != nil || got.AccessKeyID+got.SecretAccessKey != step.want {
				t.Errorf("with the file %q: %+v, %v, want %s", step.text, got, err, step.want)
			}
		}
	})
}
