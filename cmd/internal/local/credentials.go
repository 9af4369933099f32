package local

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/embedded/s3server"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// s3Credentials returns the local S3 server's keys as environment entries, making them on first use.
// Objects do not depend on the keys, so a damaged file is simply replaced.
func s3Credentials(dir string) ([]string, error) {
	const access, secret = "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="
	path := filepath.Join(dir, "s3-credentials")
	text, _ := os.ReadFile(path)
	keys := strings.Fields(string(text))
	if len(keys) == 2 && strings.HasPrefix(keys[0], access) && strings.HasPrefix(keys[1], secret) && strings.HasSuffix(string(text), "\n") {
		return keys, nil
	}
	keys = []string{access + rand.Text(), secret + rand.Text()}
	return keys, os.WriteFile(path, []byte(strings.Join(keys, "\n")+"\n"), 0o600)
}

// ownSecret returns the secret of a cluster that was given none, making it on first use.
func ownSecret(dir string) (string, error) {
	path := filepath.Join(dir, "secret")
	text, _ := os.ReadFile(path)
	if secret, whole := strings.CutSuffix(string(text), "\n"); whole && secret != "" {
		return secret, nil
	}
	secret := rand.Text()
	return secret, os.WriteFile(path, []byte(secret+"\n"), 0o600)
}

// openAdmin says which admin calls need no secret. Whoever set none cannot be asked for one, but a backup reads all
// data, so it is open only if SQL is.
func (c Config) openAdmin() string {
	switch {
	case c.Secret+c.SecretFile != "":
		return ""
	case c.Password+c.PasswordFile != "":
		return "nodes"
	}
	return "all"
}

// localEtcdEnv returns env with whatever it says about another etcd replaced by a token for this run's.
func localEtcdEnv(env []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "TIDEHOUSE_ETCD_") && !strings.HasPrefix(entry, "TIDEHOUSE_ETCD_PREFIX=")
	})
	return append(env, rpc.EtcdTokenEnv+"="+rand.Text())
}

// localS3Env returns env with the user's own S3 identity replaced by keys.
func localS3Env(env, keys []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "AWS_") || strings.HasPrefix(entry, "MINIO_")
	})
	return slices.Concat(env, keys, []string{"AWS_REGION=" + s3server.Region, "AWS_EC2_METADATA_DISABLED=true"})
}
