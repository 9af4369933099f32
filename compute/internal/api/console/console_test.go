package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// metad has one node, which never finishes draining.
type metad struct {
	adminv1.AdminServiceClient
	down     bool
	scaled   int
	draining func()
}

func (m *metad) Status(context.Context, *adminv1.StatusRequest, ...grpc.CallOption) (*adminv1.StatusResponse, error) {
	if m.down {
		return nil, status.Error(codes.Unavailable, "down")
	}
	node := &adminv1.Node{Id: "a", State: adminv1.NodeState_NODE_STATE_READY, Load: &adminv1.Load{Running: 3}}
	return &adminv1.StatusResponse{Status: &adminv1.ClusterStatus{Nodes: []*adminv1.Node{node}}}, nil
}

func (*metad) BucketMap(context.Context, *adminv1.BucketMapRequest, ...grpc.CallOption) (*adminv1.BucketMapResponse, error) {
	return &adminv1.BucketMapResponse{Maps: []*adminv1.BucketMap{{Owners: []string{"a", "a"}}}}, nil
}

func (m *metad) Scale(context.Context, *adminv1.ScaleRequest, ...grpc.CallOption) (*adminv1.ScaleResponse, error) {
	m.scaled++
	return &adminv1.ScaleResponse{}, nil
}

func (m *metad) Drain(ctx context.Context, _ *adminv1.DrainRequest, _ ...grpc.CallOption) (*adminv1.DrainResponse, error) {
	m.draining()
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}

func newConsole() (*Console, *metad) {
	all := []*storev1.Grant{{Privileges: uint64(auth.All)}}
	accounts := auth.Accounts{
		"nobody":   {Name: "nobody"},
		"operator": {Name: "operator", Grants: []*storev1.Grant{{Privileges: uint64(auth.System)}}},
		"reader":   {Name: "reader", Grants: all, Settings: []*storev1.ProfileSetting{{Name: "readonly", Value: new("1")}}},
	}
	m := &metad{}
	check := func(_ context.Context, user, password string) error {
		if password != "right" && (user != "nobody" || password != "") {
			return cherr.New(cherr.AuthenticationFailed, "No")
		}
		return nil
	}
	login := func(ctx context.Context, user, password string) (auth.Principal, error) {
		if err := check(ctx, user, password); err != nil {
			return auth.Principal{}, err
		}
		return accounts.User(user)
	}
	return New(Config{Metads: []adminv1.AdminServiceClient{&metad{down: true}, m}, CheckPassword: check, Login: login}), m
}

func request(user, route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, "http://localhost/console/api/"+path, strings.NewReader(body))
	r.SetBasicAuth(user, "right")
	return r
}

func wantAnswer(t *testing.T, c *Console, r *http.Request, want string) {
	t.Helper()
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	if user, _, _ := r.BasicAuth(); !strings.Contains(w.Body.String(), want) {
		t.Errorf("%s %s as %s: got %d %q, want %q", r.Method, r.URL, user, w.Code, w.Body, want)
	}
}

func TestEachChangeNeedsItsGrantAndTheConsolesOwnPage(t *testing.T) {
	c, m := newConsole()
	for path, grant := range map[string]string{
		"scale": "SYSTEM", "drain": "SYSTEM", "topics": "KAFKA", "sample": "KAFKA", "script": "KAFKA", "pipeline": "KAFKA", "load?table=t": "INSERT",
	} {
		wantAnswer(t, c, request("nobody", "POST "+path, "{}"), "the grant "+grant)
		wantAnswer(t, c, request("reader", "POST "+path, "{}"), "READONLY")
		wantAnswer(t, c, request("default", "GET "+path, "{}"), "not found")
		r := request("default", "POST "+path, "{}")
		r.Header.Set("Sec-Fetch-Site", "cross-site")
		wantAnswer(t, c, r, "another site")
		r = request("default", "POST "+path, "{}")
		r.SetBasicAuth("default", "wrong")
		wantAnswer(t, c, r, "AUTHENTICATION_FAILED")
	}
	wantAnswer(t, c, request("operator", "POST scale", `{"nodes": 3}`), `{"complete":true}`)
	if m.scaled != 1 {
		t.Errorf("scaled %d times, want once", m.scaled)
	}
}

func TestAllSeeTheNodesAndSomeTheirLoad(t *testing.T) {
	c, m := newConsole()
	wantAnswer(t, c, request("nobody", "GET cluster", ""), `"mayResize":false,"groups":[{"name":"default","readOnly":false,"nodes":[{"id":"a","state":"ready"}],"maps":[["a","a"]]}]`)
	wantAnswer(t, c, request("reader", "GET cluster", ""), `"load":{"running":3,`)
	m.down = true
	wantAnswer(t, c, request("nobody", "GET cluster", ""), "The metadata service is unavailable")
}

func TestANodeDoesNotWaitForItsOwnEnd(t *testing.T) {
	c, m := newConsole()
	m.draining = c.Leave
	wantAnswer(t, c, request("operator", "POST drain", `{"node": "a"}`), `{"complete":false}`)
}

func TestBadRequestsAreRefusedAtOnce(t *testing.T) {
	c, _ := newConsole()
	wantAnswer(t, c, request("default", "POST scale", `{"nodes": -1}`), "must be JSON")
	wantAnswer(t, c, request("default", "POST scale", `{"group": "`+strings.Repeat("x", maxJSONBytes)+`"}`), "must be JSON")
	wantAnswer(t, c, request("default", "POST topics", `{}`), "no broker is named")
	wantAnswer(t, c, request("default", "POST load", ""), "Name the table")
	wantAnswer(t, c, request("default", "POST load?table=t&decimal=dot", ""), "--decimal: want one of")
	large := request("default", "POST load?table=t", "")
	large.ContentLength = maxUploadBytes + 1
	wantAnswer(t, c, large, "up to 1 GiB")
	for range maxJobs {
		c.jobs <- struct{}{}
	}
	wantAnswer(t, c, request("default", "POST load?table=t", ""), "busy")
}

func TestADraftBecomesStatementsThatHideThePassword(t *testing.T) {
	c, _ := newConsole()
	const at = `{"name": "at", "read": "DateTime", "stored": "DateTime"}`
	for columns, want := range map[string]string{
		at: "kafka_sasl_password = '[HIDDEN]'",
		at + `, {"name": "raw", "read": "String"}, {"name": "n", "stored": "UInt8", "expression": "length(raw)"}`: "SELECT\\n    `at`,\\n    accurateCast(length(raw), 'UInt8') AS `n`\\nFROM",
		at + "," + at: "two columns are named at",
		at + `, {"name": "n", "stored": "UInt8"}`: "needs a type to be read as, or an expression",
		`{"name": "at", "read": "DateTime"}`:      "must be stored",
	} {
		body := `{"topic": "t", "kafka": {"password": "secret"}, "draft": {"format": "JSONEachRow", "time": "at", "columns": [` + columns + `]}}`
		wantAnswer(t, c, request("default", "POST script", body), want)
	}
}

func TestPagesAreServedWithTheirPolicy(t *testing.T) {
	c, _ := newConsole()
	for path, kind := range map[string]string{"/console/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css"} {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		c.ServeHTTP(w, r)
		h := w.Header()
		if w.Code != http.StatusOK || !strings.HasPrefix(h.Get("Content-Type"), kind) || !strings.Contains(h.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s: got %d with %v", path, w.Code, h)
		}
		r.Header.Set("If-None-Match", h.Get("ETag"))
		w = httptest.NewRecorder()
		if c.ServeHTTP(w, r); w.Code != http.StatusNotModified {
			t.Errorf("%s again: got %d", path, w.Code)
		}
	}
}
