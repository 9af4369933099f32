// Package engine configures a node's ClickHouse, and talks to it: over HTTP for users' statements, and in typed rows for our own queries.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/engineproc"
	"github.com/tidehouse/tidehouse/internal/tasks"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// Engine is a running ClickHouse. It is safe for concurrent use.
type Engine struct {
	*engineproc.Process
	cfg    Config
	client *http.Client
	// admin is the pool for Select.
	admin clickhouse.Conn
	// syntax is the restricted user's pool for questions to the parser.
	syntax    clickhouse.Conn
	codeNames map[cherr.Code]string
	timeZone  string
	// drops has the scratch databases that are being dropped.
	drops *tasks.Group
	// exchanged has each *Exchanged of Track as a key.
	exchanged sync.Map
	// droppingExchanges counts the databases of exchanges among drops.
	droppingExchanges watched.Value[int]
}

// Ping fails if the engine does not answer before ctx ends.
func (e *Engine) Ping(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+e.HTTP+"/ping", nil)
	if err != nil {
		return err
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// Start configures and runs an engine.
func Start(ctx context.Context, cfg Config) (*Engine, error) {
	if err := cfg.write(); err != nil {
		return nil, fmt.Errorf("configure the engine: %w", err)
	}
	p, err := engineproc.Start(ctx, cfg.Library, cfg.Dir, cfg.Host)
	if err != nil {
		return nil, err
	}
	e := &Engine{Process: p, cfg: cfg, client: &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 256, DisableCompression: true, WriteBufferSize: 64 << 10, ReadBufferSize: 64 << 10,
		IdleConnTimeout: 10 * time.Second, // Below the engine's, so that it never closes a connection that is being reused.
	}}}
	e.drops = tasks.NewGroup(context.Background())
	if e.admin, err = e.connect(adminUser, "", idleConnections); err != nil {
		p.Stop()
		return nil, err
	}
	if e.syntax, err = e.connect(restrictedUser, EmptyDatabase, idleSyntaxConnections); err != nil {
		p.Stop()
		return nil, errors.Join(err, e.admin.Close())
	}
	if err := e.prepare(ctx); err != nil {
		e.Stop()
		return nil, err
	}
	return e, nil
}

// prepare makes what every engine has, and reads what never changes in one.
func (e *Engine) prepare(ctx context.Context) (err error) {
	if err = e.Exec(ctx, "CREATE DATABASE "+EmptyDatabase+" ENGINE = Memory", flushLog, keepScans); err != nil {
		return err
	}
	if e.codeNames, err = readCodeNames(ctx, e); err != nil {
		return err
	}
	e.timeZone, err = One(Ask[string](ctx, e, Request{SQL: "SELECT timezone()"}))
	return err
}

// TimeZone is that of a user's statement that sets none.
func (e *Engine) TimeZone() string { return e.timeZone }

// Stop ends the engine at once.
func (e *Engine) Stop() {
	e.Process.Stop()
	e.drops.Close()
	_, _ = e.admin.Close(), e.syntax.Close() // Their connections have nobody to talk to.
}
