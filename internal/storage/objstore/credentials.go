package objstore

import (
	"bufio"
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

func credentialChain() *credentials.Credentials {
	chain := []credentials.Provider{&credentials.EnvAWS{}, &sharedFile{}}
	// The IAM provider serves web identities and containers as well as EC2's metadata address.
	role := os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") + os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") +
		os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if role != "" || !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		chain = append(chain, &credentials.IAM{Client: &http.Client{Timeout: 3 * time.Second}})
	}
	return credentials.New(&lastGoodKeys{Chain: credentials.Chain{Providers: chain}})
}

// lastGoodKeys keeps a role's keys while they cannot be renewed. That is tried well before they expire, and the chain
// would go on without any.
type lastGoodKeys struct {
	credentials.Chain
	last credentials.Value
}

func (l *lastGoodKeys) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := l.Chain.RetrieveWithCredContext(cc)
	if value.AccessKeyID != "" || l.last.AccessKeyID == "" {
		l.last = value
	}
	return l.last, err
}

// renewOnExpiry asks for new keys when S3 says that they have expired. The client repeats such a request, but goes by its
// own clock for the keys.
type renewOnExpiry struct {
	next  http.RoundTripper
	creds *credentials.Credentials
}

func (t renewOnExpiry) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusBadRequest {
		body := bufio.NewReader(resp.Body)
		if start, _ := body.Peek(512); bytes.Contains(start, []byte("<Code>ExpiredToken")) {
			t.creds.Expire()
		}
		resp.Body = readCloser{body, resp.Body}
	}
	return resp, err
}

// sharedFile follows AWS's shared credentials file. While that is missing or half written, the last good keys hold,
// where the chain would go on to another identity or to none. Its caller makes one call at a time.
type sharedFile struct {
	file    credentials.FileAWSCredentials
	readAt  time.Time
	last    credentials.Value
	failing bool
}

func (s *sharedFile) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := s.file.RetrieveWithCredContext(cc)
	good, had := err == nil && value.AccessKeyID != "", s.last.AccessKeyID != ""
	switch {
	case !good && !had:
		return value, err
	case !good && !s.failing:
		slog.Warn("keeping the earlier S3 keys: the credentials file gives none") // A parser's error may repeat a line.
	case good && had && value.AccessKeyID != s.last.AccessKeyID:
		slog.Info("read new S3 keys")
	}
	s.readAt, s.failing = time.Now(), !good
	if good {
		s.last = value
	}
	return s.last, nil
}

func (s *sharedFile) Retrieve() (credentials.Value, error) { return s.RetrieveWithCredContext(nil) }

// IsExpired leaves keys that come with a time of their own, from SSO or a process, until then.
func (s *sharedFile) IsExpired() bool {
	return time.Since(s.readAt) >= secret.FreshFor && s.file.IsExpired()
}
