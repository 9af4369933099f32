package objstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

// address is where a store is.
type address struct {
	host, bucket, prefix string
	secure               bool
}

// Access is how to reach a store. What is empty is left to the process's own environment.
type Access struct {
	AccessKey, SecretKey, SessionToken string
	Region                             string
	// Endpoint is the server for an s3:// URL.
	Endpoint string
}

// EnvAccess returns what the AWS_* environment variables say.
func EnvAccess() Access {
	return Access{
		AccessKey: os.Getenv("AWS_ACCESS_KEY_ID"), SecretKey: os.Getenv("AWS_SECRET_ACCESS_KEY"), SessionToken: os.Getenv("AWS_SESSION_TOKEN"),
		Region:   cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Endpoint: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")),
	}
}

// Open connects to s3://bucket/prefix or http(s)://host:port/bucket/prefix with the usual AWS credential
// chain, and checks with one request that the bucket can be read.
func Open(ctx context.Context, rawURL string) (*Store, error) {
	env := EnvAccess()
	return open(ctx, rawURL, env.Endpoint, env.Region, credentialChain())
}

// OpenOther is Open for a second store. Unless access has keys, it uses those of s, and s3:// means the server of s.
func (s *Store) OpenOther(ctx context.Context, rawURL string, access Access) (*Store, error) {
	if access.AccessKey != "" {
		return open(ctx, rawURL, access.Endpoint, access.Region,
			credentials.NewStaticV4(access.AccessKey, access.SecretKey, access.SessionToken))
	}
	return open(ctx, rawURL, cmp.Or(access.Endpoint, s.client.EndpointURL().String()), cmp.Or(access.Region, EnvAccess().Region),
		credentialChain())
}

func open(ctx context.Context, rawURL, endpoint, region string, creds *credentials.Credentials) (*Store, error) {
	a, err := parse(rawURL, endpoint)
	if err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(a.secure)
	if err != nil {
		return nil, fmt.Errorf("S3 transport: %w", err)
	}
	transport.MaxIdleConnsPerHost = 128
	transport.DialContext = (&net.Dialer{Timeout: 3 * time.Second, KeepAlive: 15 * time.Second}).DialContext
	s, err := newStore(a, rawURL, region, creds, transport)
	if err != nil {
		return nil, err
	}
	s.transport = transport
	return s, s.probe(ctx)
}

func newStore(a address, rawURL, region string, creds *credentials.Credentials, transport http.RoundTripper) (*Store, error) {
	meter := newMeter(transport)
	layered := renewOnExpiry{watchedReplies{replyDeadline{meter}}, creds}
	client, err := minio.New(a.host, &minio.Options{Creds: creds, Secure: a.secure, Region: region, Transport: layered})
	if err != nil {
		return nil, fmt.Errorf("S3 client for %s: %w", rawURL, err)
	}
	return &Store{
		Meter: meter, Format: &seal.Format{}, client: minio.Core{Client: client}, bucket: a.bucket, prefix: a.prefix,
		url: strings.TrimRight(rawURL, "/"),
	}, nil
}

// Close ends the store's idle connections.
func (s *Store) Close() { s.transport.CloseIdleConnections() }

func (s *Store) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
	defer cancel()
	body, err := s.Range(ctx, layout.Identity, 0, 1)
	var reply minio.ErrorResponse
	switch {
	case err == nil:
		return body.Close()
	case errors.Is(err, ErrNotFound):
		return nil
	case errors.As(err, &reply):
		return err
	}
	return fmt.Errorf("cannot reach S3: %w", err)
}

// parse reads a store's URL. endpoint, if set, is the server for an s3:// one.
func parse(rawURL, endpoint string) (address, error) {
	const forms = "s3://bucket/prefix or http(s)://host:port/bucket/prefix"
	u, err := url.Parse(rawURL)
	if err != nil || u.User != nil || u.RawQuery != "" || u.Host == "" && strings.Contains(rawURL, "@") {
		// The URL is not repeated, since it may hold a secret.
		return address{}, errors.New("the S3 URL must be " + forms + ", with credentials in the environment")
	}
	if u.Scheme == "s3" {
		server := cmp.Or(strings.TrimRight(endpoint, "/"), "https://s3.amazonaws.com")
		return parse(server+"/"+u.Host+u.EscapedPath(), "")
	}
	a := address{host: u.Host, secure: u.Scheme == "https"}
	a.bucket, a.prefix, _ = strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	if u.Scheme != "http" && !a.secure || a.host == "" || a.bucket == "" {
		return address{}, fmt.Errorf("the S3 URL %q must be %s", rawURL, forms)
	}
	if a.prefix = strings.Trim(a.prefix, "/"); a.prefix != "" {
		a.prefix += "/"
	}
	return a, nil
}
