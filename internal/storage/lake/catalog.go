package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
)

// A catalog's tables get their IO from this registry, with what the catalog gave out.
func init() {
	for _, scheme := range []string{"s3", "s3a", "s3n"} {
		icebergio.Register(scheme, func(ctx context.Context, _ *url.URL, p map[string]string) (icebergio.IO, error) {
			return NewFiles(ctx, Access{
				Endpoint: p[icebergio.S3EndpointURL], Region: cmp.Or(p[icebergio.S3Region], p[icebergio.S3ClientRegion]),
				AccessKey: p[icebergio.S3AccessKeyID], SecretKey: p[icebergio.S3SecretAccessKey], SessionToken: p[icebergio.S3SessionToken],
			})
		})
	}
}

// CatalogConfig is how to reach a REST catalog.
type CatalogConfig struct {
	// URL may end in /v1.
	URL, Warehouse string
	// Credential is client:secret for OAuth, at AuthURL or else the catalog's own. Header is "Name: value", for every request.
	Credential, Scope, AuthURL, Header string
	// Storage overrides the endpoint and the keys that the catalog gives out, if it has any.
	Storage Access
}

// Catalog is a REST catalog. It is safe for concurrent use. Pass the tables of its embedded methods through Adopt.
type Catalog struct {
	*rest.Catalog
	storage Access
}

// Connect asks a catalog for its configuration.
func Connect(ctx context.Context, cfg CatalogConfig) (*Catalog, error) {
	options := []rest.Option{
		rest.WithCustomTransport(transport), rest.WithWarehouseLocation(cfg.Warehouse), rest.WithCredential(cfg.Credential),
		rest.WithScope(cfg.Scope),
		// A catalog can ask for signed requests, which would otherwise take the process's own credentials.
		rest.WithAwsConfig(aws.Config{Credentials: aws.AnonymousCredentials{}}),
	}
	if _, err := httpURL(cfg.URL); err != nil {
		return nil, err
	}
	if cfg.AuthURL != "" {
		u, err := httpURL(cfg.AuthURL)
		if err != nil {
			return nil, err
		}
		options = append(options, rest.WithAuthURI(u))
	}
	if name, value, ok := strings.Cut(cfg.Header, ":"); ok {
		options = append(options, rest.WithHeaders(map[string]string{strings.TrimSpace(name): strings.TrimSpace(value)}))
	} else if cfg.Header != "" {
		return nil, errors.New("a catalog's header must be 'Name: value'")
	}
	c, err := rest.NewCatalog(ctx, "rest", strings.TrimSuffix(strings.TrimRight(cfg.URL, "/"), "/v1"), options...)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", cfg.URL, err)
	}
	return &Catalog{c, cfg.Storage}, nil
}

func httpURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("a catalog's address must be http(s)://host/path, without a user or a query")
	}
	return u, nil
}

// Open returns the current state of the table called namespace.table. Its files work until ctx ends.
func (c *Catalog) Open(ctx context.Context, name string) (*Table, error) {
	t, err := c.LoadTable(ctx, strings.Split(name, "."))
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, fmt.Errorf("%w: %s", ErrNoTable, name)
	} else if err != nil {
		return nil, fmt.Errorf("load %s from its catalog: %w", name, err)
	}
	return c.Adopt(ctx, t)
}

// Adopt gives one of the catalog's tables the configured storage, and refuses it if it is not in S3.
func (c *Catalog) Adopt(ctx context.Context, t *table.Table) (*Table, error) {
	io, err := t.FS(ctx)
	vended, ok := io.(*Files)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s is not in S3, or its catalog gives a wrong endpoint", t.MetadataLocation())
	}
	a := c.storage
	if a.AccessKey == "" {
		a = vended.access
	}
	a.Endpoint, a.Region = cmp.Or(c.storage.Endpoint, vended.access.Endpoint), cmp.Or(c.storage.Region, vended.access.Region)
	files, err := NewFiles(ctx, a)
	if err != nil {
		return nil, err
	}
	return newTable(t.Identifier(), t.Metadata(), t.MetadataLocation(), files, c.Catalog), nil
}

// Tables lists namespace.table for all namespaces, nested ones too.
func (c *Catalog) Tables(ctx context.Context) (names []string, err error) {
	queue, err := c.ListNamespaces(ctx, nil)
	for ; err == nil && len(queue) > 0; queue = queue[1:] {
		for name, err := range c.ListTables(ctx, queue[0]) {
			if err != nil {
				return nil, err
			}
			names = append(names, strings.Join(name, "."))
		}
		var children []table.Identifier
		children, err = c.ListNamespaces(ctx, queue[0])
		for _, child := range children {
			if len(child) > len(queue[0]) { // A catalog without nesting may give its top level again.
				queue = append(queue, child)
			}
		}
	}
	return names, err
}
