package local

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/local/s3server"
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

// localS3Env returns env with the user's own S3 identity replaced by keys.
func localS3Env(env, keys []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "AWS_") || strings.HasPrefix(entry, "MINIO_")
	})
	return slices.Concat(env, keys, []string{"AWS_REGION=" + s3server.Region, "AWS_EC2_METADATA_DISABLED=true"})
}
