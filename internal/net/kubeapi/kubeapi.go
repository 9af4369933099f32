// Package kubeapi calls a Kubernetes API server, as plain JSON over HTTPS.
package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

const (
	callTimeout   = 10 * time.Second
	maxReplyBytes = 16 << 20
)

// Client acts as one service account. It is safe for concurrent use.
type Client struct {
	// Namespace is the account's.
	Namespace string

	addr, dir string
	http      *http.Client
}

// InPod returns a client of the API server that a Pod's environment names.
func InPod(dir string, log *slog.Logger) (*Client, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set: this is not a Pod")
	}
	return New(net.JoinHostPort(host, port), dir, log)
}

// New returns a client of the server at host:port. dir holds token, ca.crt and namespace, as it does in a Pod. The
// first two may be replaced at any time.
func New(addr, dir string, log *slog.Logger) (*Client, error) {
	namespace, err := os.ReadFile(filepath.Join(dir, "namespace"))
	if err != nil {
		return nil, fmt.Errorf("read the service account: %w", err)
	}
	tls, err := certs.Load(certs.Files{CA: filepath.Join(dir, "ca.crt")}, log)
	if err != nil {
		return nil, fmt.Errorf("read the service account: %w", err)
	}
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return tls.DialContext(ctx, network, addr)
	}
	transport := &http.Transport{DialTLSContext: dial, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute}
	return &Client{
		Namespace: strings.TrimSpace(string(namespace)), addr: addr, dir: dir,
		http: &http.Client{Timeout: callTimeout, Transport: transport},
	}, nil
}

// Close ends the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Path is that of a resource in the client's namespace, such as Path("apps/v1", "deployments", name, "scale").
func (c *Client) Path(apiVersion string, resource ...string) string {
	root := "/apis/"
	if apiVersion == "v1" {
		root = "/api/"
	}
	return root + apiVersion + "/namespaces/" + c.Namespace + "/" + strings.Join(resource, "/")
}

// Object is JSON to send.
type Object = map[string]any

// Metadata is what every stored object has.
type Metadata struct {
	Name, Namespace, UID, ResourceVersion string
	Labels                                map[string]string
	OwnerReferences                       []struct {
		Kind, Name string
		Controller bool
	}
}

// Error is the server's refusal.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return "Kubernetes: " + e.Message }

// Code returns the HTTP status of a refusal, and 0 for any other error.
func Code(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

// Get reads an object or a list.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.Do(ctx, http.MethodGet, path, nil, out)
}

// Patch sets the fields that patch has. With a metadata.resourceVersion, it fails with 409 if the object has changed.
func (c *Client) Patch(ctx context.Context, path string, patch Object) error {
	return c.Do(ctx, http.MethodPatch, path, patch, nil)
}

// Apply creates an object, or sets fields of it in a manager's name. It fails with 409 if another manager has set one otherwise.
func (c *Client) Apply(ctx context.Context, path, manager string, object Object) error {
	return c.Do(ctx, http.MethodPatch, path+"?fieldManager="+url.QueryEscape(manager), object, nil)
}

// Do makes any call. in and out may be nil.
func (c *Client) Do(ctx context.Context, method, path string, in Object, out any) error {
	req, err := c.request(ctx, method, path, in)
	if err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("call Kubernetes: %w", err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		var status struct{ Message string }
		_ = json.Unmarshal(body, &status) // What stands in front of the server may answer in other ways.
		return &Error{resp.StatusCode, cmp.Or(status.Message, method+" "+path+": "+resp.Status)}
	}
	if err == nil && out != nil {
		err = json.Unmarshal(body, out)
	}
	if err != nil {
		return fmt.Errorf("read Kubernetes' reply to %s %s: %w", method, path, err)
	}
	return nil
}

func (c *Client) request(ctx context.Context, method, path string, in Object) (*http.Request, error) {
	token, err := os.ReadFile(filepath.Join(c.dir, "token"))
	if err != nil {
		return nil, fmt.Errorf("read the service account: %w", err)
	}
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.addr+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	req.Header.Set("User-Agent", "tidehouse") // It becomes the manager of the fields that a call sets.
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch && req.URL.Query().Has("fieldManager") {
		req.Header.Set("Content-Type", "application/apply-patch+yaml")
	} else if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return req, nil
}
