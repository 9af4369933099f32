// Package laketest is a REST catalog for tests. It keeps its names in memory, and its tables' metadata in S3.
package laketest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// Catalog is a running catalog. Its namespaces have one level. It demands OAuth, and gives out the keys to S3.
type Catalog struct {
	// Config reaches it, without keys to S3.
	Config lake.CatalogConfig
	// Token is the bearer token that it gives for the credential.
	Token string

	files *lake.Files
	root  string

	mu         sync.Mutex
	namespaces map[string]map[string]*state
}

// state is a table as the catalog returns it.
type state struct {
	File     string            `json:"metadata-location"`
	Metadata table.Metadata    `json:"metadata"`
	Config   map[string]string `json:"config"`
	version  int
}

// refusal is an error as the protocol has it.
type refusal struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    int    `json:"code"`
}

func bad(err error) refusal {
	return refusal{err.Error(), "BadRequestException", http.StatusBadRequest}
}

var (
	noNamespace = refusal{"no such namespace", "NoSuchNamespaceException", http.StatusNotFound}
	noTable     = refusal{"no such table", "NoSuchTableException", http.StatusNotFound}
	exists      = refusal{"it exists", "AlreadyExistsException", http.StatusConflict}
)

// Start runs a catalog until the test ends. Its tables lie at root/namespace/table, where root is s3://bucket/prefix.
func Start(t testing.TB, storage lake.Access, root string) *Catalog {
	t.Helper()
	files, err := lake.NewFiles(context.Background(), storage)
	if err != nil {
		t.Fatal(err)
	}
	c := &Catalog{Token: rand.Text(), files: files, root: root, namespaces: map[string]map[string]*state{}}
	mux := http.NewServeMux()
	const tables = "/v1/namespaces/{namespace}/tables"
	for pattern, handle := range map[string]func(*http.Request) any{
		"POST /v1/oauth/tokens": c.token, "GET /v1/config": func(*http.Request) any { return map[string]any{"defaults": struct{}{}, "overrides": struct{}{}} },
		"GET /v1/namespaces": c.listNamespaces, "POST /v1/namespaces": c.createNamespace, "GET /v1/namespaces/{namespace}": c.namespace,
		"GET " + tables: c.list, "POST " + tables: c.create,
		"GET " + tables + "/{table}": c.load, "POST " + tables + "/{table}": c.commit, "DELETE " + tables + "/{table}": c.drop,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, handle) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.Config = lake.CatalogConfig{URL: server.URL + "/v1", Warehouse: "test", Credential: "client:" + rand.Text()}
	return c
}

func (c *Catalog) serve(w http.ResponseWriter, r *http.Request, handle func(*http.Request) any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var reply any
	switch namespace := r.PathValue("namespace"); {
	case r.Header.Get("Authorization") != "Bearer "+c.Token && r.URL.Path != "/v1/oauth/tokens":
		reply = refusal{"a wrong token", "NotAuthorizedException", http.StatusUnauthorized}
	case namespace != "" && c.namespaces[namespace] == nil:
		reply = noNamespace
	case r.PathValue("table") != "" && c.namespaces[namespace][r.PathValue("table")] == nil:
		reply = noTable
	default:
		reply = handle(r)
	}
	w.Header().Set("Content-Type", "application/json")
	if refused, ok := reply.(refusal); ok {
		w.WriteHeader(refused.Code)
		if reply = map[string]any{"error": refused}; r.URL.Path == "/v1/oauth/tokens" {
			reply = map[string]string{"error": refused.Type, "error_description": refused.Message}
		}
	} else if reply == nil || r.Method == http.MethodHead {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	_ = json.NewEncoder(w).Encode(reply) // The client has left.
}

func (c *Catalog) token(r *http.Request) any {
	client, secret, ok := r.BasicAuth()
	if !ok {
		client, secret = r.FormValue("client_id"), r.FormValue("client_secret")
	}
	if client+":"+secret != c.Config.Credential {
		return refusal{"a wrong credential", "invalid_client", http.StatusUnauthorized}
	}
	return map[string]any{"access_token": c.Token, "token_type": "bearer", "expires_in": 3600}
}

func (c *Catalog) listNamespaces(r *http.Request) any {
	names := [][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.namespaces)) {
		if r.FormValue("parent") == "" {
			names = append(names, []string{name})
		}
	}
	return map[string]any{"namespaces": names}
}

func (c *Catalog) createNamespace(r *http.Request) any {
	var req struct{ Namespace []string }
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return bad(err)
	}
	name := strings.Join(req.Namespace, "\x1f")
	if c.namespaces[name] != nil {
		return exists
	}
	c.namespaces[name] = map[string]*state{}
	return map[string]any{"namespace": req.Namespace, "properties": struct{}{}}
}

func (c *Catalog) namespace(r *http.Request) any {
	return map[string]any{"namespace": []string{r.PathValue("namespace")}, "properties": struct{}{}}
}

func (c *Catalog) list(r *http.Request) any {
	names := []any{}
	for _, name := range slices.Sorted(maps.Keys(c.namespaces[r.PathValue("namespace")])) {
		names = append(names, map[string]any{"namespace": []string{r.PathValue("namespace")}, "name": name})
	}
	return map[string]any{"identifiers": names}
}

func (c *Catalog) load(r *http.Request) any {
	return c.namespaces[r.PathValue("namespace")][r.PathValue("table")]
}

func (c *Catalog) drop(r *http.Request) any {
	delete(c.namespaces[r.PathValue("namespace")], r.PathValue("table"))
	return nil
}

func (c *Catalog) create(r *http.Request) any {
	req := struct {
		Name, Location string
		Schema         *iceberg.Schema
		Spec           *iceberg.PartitionSpec `json:"partition-spec"`
		Order          table.SortOrder        `json:"write-order"`
		Properties     iceberg.Properties
	}{Order: table.UnsortedSortOrder}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return bad(err)
	}
	namespace := r.PathValue("namespace")
	if c.namespaces[namespace][req.Name] != nil {
		return exists
	}
	if req.Location == "" {
		req.Location = c.root + "/" + namespace + "/" + req.Name
	}
	m, err := table.NewMetadata(req.Schema, req.Spec, req.Order, req.Location, req.Properties)
	if err != nil {
		return bad(err)
	}
	return c.store(namespace, req.Name, m, 0)
}

func (c *Catalog) commit(r *http.Request) any {
	var req struct {
		Requirements table.Requirements
		Updates      table.Updates
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return bad(err)
	}
	old := c.namespaces[r.PathValue("namespace")][r.PathValue("table")]
	for _, requirement := range req.Requirements {
		if err := requirement.Validate(old.Metadata); err != nil {
			return refusal{err.Error(), "CommitFailedException", http.StatusConflict}
		}
	}
	m, err := table.UpdateTableMetadata(old.Metadata, req.Updates, old.File)
	if err != nil {
		return bad(err)
	}
	return c.store(r.PathValue("namespace"), r.PathValue("table"), m, old.version+1)
}

func (c *Catalog) store(namespace, name string, m table.Metadata, version int) any {
	a := c.files.Access()
	s := &state{File: fmt.Sprintf("%s/metadata/%05d-%s.metadata.json", m.Location(), version, uuid.New()), Metadata: m, version: version, Config: map[string]string{
		icebergio.S3EndpointURL: a.Endpoint, icebergio.S3Region: a.Region, icebergio.S3AccessKeyID: a.AccessKey, icebergio.S3SecretAccessKey: a.SecretKey,
	}}
	content, err := json.Marshal(m)
	if err == nil {
		err = c.files.WriteFile(s.File, content)
	}
	if err != nil {
		return refusal{err.Error(), "InternalServerError", http.StatusInternalServerError}
	}
	c.namespaces[namespace][name] = s
	return s
}
