// Package console is the web console: its pages, and a bridge for what a browser cannot do by itself, which is to
// speak gRPC and Kafka, to survey a file and to split a script. The pages send their SQL to the public route. Nothing is
// kept between requests, so each may reach another node.
package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/tidehouse/tidehouse/compute/internal/api/httpapi"
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/hostcheck"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

const (
	maxJSONBytes = 1 << 20
	// maxJobs bounds the uploads and samples under way on a node, which take disk and memory outside any statement's limits.
	maxJobs = 4
)

// Config is what the console needs of its node.
type Config struct {
	// Login checks a password, and returns what its user may do.
	Login func(ctx context.Context, user, password string) (auth.Principal, error)
	// CheckPassword is the first half of Login, and works while metad is away.
	CheckPassword func(ctx context.Context, user, password string) error
	// Hosts are the names under which a user without a password is served.
	Hosts hostcheck.Names
	// Metads present the cluster's secret.
	Metads []adminv1.AdminServiceClient
	// SQL leads to the node's HTTP port, and has no user.
	SQL sqlclient.Client
	// Dir holds uploads while they are loaded.
	Dir string
	// ReadOnly is the node's.
	ReadOnly bool
}

// Console serves /console and what is below it.
type Console struct {
	cfg     Config
	mux     *http.ServeMux
	jobs    chan struct{}
	staying context.Context
	leave   context.CancelFunc
}

// New returns a console.
func New(cfg Config) *Console {
	c := &Console{cfg: cfg, mux: http.NewServeMux(), jobs: make(chan struct{}, maxJobs)}
	c.staying, c.leave = context.WithCancel(context.Background())
	c.mux.Handle("GET /console/", pages())
	for pattern, serve := range map[string]route{
		"GET /console/api/cluster":   c.cluster,
		"POST /console/api/scale":    c.scale,
		"POST /console/api/drain":    c.drain,
		"POST /console/api/topics":   c.job(topics),
		"POST /console/api/sample":   c.job(sample),
		"POST /console/api/script":   script,
		"POST /console/api/pipeline": createPipeline,
		"POST /console/api/load":     c.job(c.load),
	} {
		c.mux.Handle(pattern, c.bridge(c.login, serve))
	}
	c.mux.Handle("POST /console/api/split", c.bridge(c.checkPassword, c.split))
	return c
}

// Leave ends the waits for a change of nodes. This node may be one that has to go, and it stays until its requests end.
func (c *Console) Leave() { c.leave() }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	c.mux.ServeHTTP(w, r)
}

// call is a request to the bridge from a user who has logged in.
type call struct {
	*http.Request
	body     io.Reader
	rights   auth.Principal
	sql      sqlclient.Client // as that user
	readOnly bool
}

// route returns what is to be sent as JSON.
type route func(*call) (any, error)

func (c *Console) bridge(login func(*call) error, serve route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		in := &call{Request: r, body: httpapi.Body(w, r), sql: c.cfg.SQL}
		var answer any
		err := c.admit(in, login)
		if err == nil {
			httpapi.LoggedIn(r)
			if answer, err = serve(in); err != nil && r.ContentLength <= maxUploadBytes {
				_, _ = io.CopyN(io.Discard, in.body, maxUploadBytes) // A browser looks for no reply until it has sent everything.
			}
		}
		if err != nil {
			httpapi.Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // It fails only if the client has gone.
	}
}

func (c *Console) admit(in *call, login func(*call) error) error {
	in.sql.User, in.sql.Password, _ = in.BasicAuth()
	if err := httpapi.CheckSite(in.Request); err != nil {
		return err
	}
	if err := login(in); err != nil {
		return err
	}
	return httpapi.CheckHost(in.Request, in.sql.Password, c.cfg.Hosts)
}

// checkPassword is the login for a route that needs no rights.
func (c *Console) checkPassword(in *call) error {
	return c.cfg.CheckPassword(in.Context(), in.sql.User, in.sql.Password)
}

func (c *Console) login(in *call) (err error) {
	if in.rights, err = c.cfg.Login(in.Context(), in.sql.User, in.sql.Password); err != nil {
		return err
	}
	in.readOnly = c.cfg.ReadOnly || settings.IsOn(in.rights.Profile()["readonly"].GetValue())
	return nil
}

// job refuses a call if the node has too many like it.
func (c *Console) job(serve route) route {
	return func(in *call) (any, error) {
		select {
		case c.jobs <- struct{}{}:
			defer func() { <-c.jobs }()
			return serve(in)
		default:
			return nil, cherr.New(cherr.TooManyQueries, "This node is busy with %d uploads or samples: try again when one has ended", maxJobs)
		}
	}
}

// needToChange refuses a user who lacks a privilege, or may change nothing.
func (in *call) needToChange(p auth.Privilege, s auth.Scope) error {
	if in.readOnly {
		return cherr.New(cherr.ReadOnly, "%s: The user, or this node's compute group, is read-only", in.rights.User())
	}
	return in.rights.Need(p, s.Database, s.Table)
}

func (in *call) decode(into any) error {
	d := json.NewDecoder(io.LimitReader(in.body, maxJSONBytes))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return cherr.New(cherr.BadArguments, "The request must be JSON of up to %d bytes: %v", maxJSONBytes, err)
	}
	return nil
}

// refusal is an error whose words are for a person, and need no code around them.
func refusal(text string) error {
	return &cherr.Error{Code: cherr.BadArguments, Status: http.StatusBadRequest, Text: text}
}
