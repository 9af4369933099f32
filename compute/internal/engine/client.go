package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/codec"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// ErrUnreachable means that the engine gave no answer; it has probably died.
var ErrUnreachable = errors.New("the engine does not answer")

const maxErrorBytes = 1 << 20

// Request is a statement for the engine's HTTP interface.
type Request struct {
	SQL string
	// Data, if any, follows the SQL directly. With a multipart Content-Type it is external tables.
	Data   io.Reader
	Params url.Values
	Header http.Header
	// Outside lets it reach outside sources, such as s3() and url().
	Outside bool
	// Earlier is what other statements have done for the same query. The reply's summary includes it.
	Earlier Summary
}

func (r Request) user() string {
	if r.Outside {
		return outsideUser
	}
	return restrictedUser
}

// Do runs a request as the restricted user. The caller closes the body, which may break off if the
// statement fails late. An exception before that is a *cherr.Error.
func (e *Engine) Do(ctx context.Context, r Request) (*http.Response, error) {
	resp, err := e.send(ctx, r.user(), r)
	if err == nil && awaitsEnd(r.Params) {
		err = e.awaitEnd(ctx, resp)
	}
	if err != nil {
		return nil, err
	}
	r.Earlier.AddTo(resp.Header)
	return resp, nil
}

// Insert is Do for an INSERT … SELECT, and returns how much it did.
func (e *Engine) Insert(ctx context.Context, r Request) (Summary, error) {
	resp, err := e.Do(ctx, r)
	if err != nil {
		return Summary{}, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, Result(resp)); err != nil {
		return Summary{}, brokenOff(ctx, err)
	}
	return SummaryOf(resp.Header), nil
}

// Run is Do for a user's statement that has no result.
func (e *Engine) Run(ctx context.Context, r Request) error { return e.run(ctx, r.user(), r) }

// ExecIn runs a statement with all rights, in a database.
func (e *Engine) ExecIn(ctx context.Context, database, sql string) error {
	return e.ExecWith(ctx, url.Values{"database": {database}}, sql)
}

// Exec runs statements in turn, with all rights, and stops at the first error. Whatever the SQL holds of users'
// must be quoted, or must already have run as the restricted user.
func (e *Engine) Exec(ctx context.Context, statements ...string) error {
	return e.ExecWith(ctx, nil, statements...)
}

// ExecWith is Exec with settings, which must not be a user's.
func (e *Engine) ExecWith(ctx context.Context, settings url.Values, statements ...string) error {
	for _, sql := range statements {
		if err := e.run(ctx, adminUser, Request{SQL: sql, Params: settings}); err != nil {
			return err
		}
	}
	return nil
}

// Remote returns the table engine that reads database.table on the engines with these IDs, as the restricted user.
func (e *Engine) Remote(engines []string, database, table string) (string, error) {
	addresses, err := e.addresses(engines)
	return "Remote(" + e.remoteArguments(addresses, database, table) + ")", err
}

// Scatter returns the table engine that passes inserted rows on to database.table on the engines with these IDs. shard is an expression
// that gives the index of a row's engine. Without one, each engine gets every row.
func (e *Engine) Scatter(engines []string, database, table, shard string) (string, error) {
	addresses, err := e.addresses(engines)
	if shard == "" { // They are replicas of one shard.
		return "Remote(" + e.remoteArguments(strings.ReplaceAll(addresses, ",", "|"), database, table) + ")", err
	}
	return "Remote(" + e.remoteArguments(addresses, database, table) + ", toUInt32(" + shard + "))", err
}

func (e *Engine) remoteArguments(addresses, database, table string) string {
	args := []string{addresses, database, table, restrictedUser, e.cfg.password(restrictedUser)}
	for i, arg := range args {
		args[i] = sqltext.Quote(arg)
	}
	return strings.Join(args, ", ")
}

// DictionarySource returns the clause that fills a dictionary from this engine, as the restricted user.
func (e *Engine) DictionarySource(arguments string) string {
	return "SOURCE(CLICKHOUSE(" + arguments + " USER '" + restrictedUser + "' PASSWORD '" + e.cfg.password(restrictedUser) + "'))"
}

// Dir is the engine's folder, the only one that it can read.
func (e *Engine) Dir() string { return e.cfg.Dir }

func (e *Engine) run(ctx context.Context, user string, r Request) error {
	// With another format, a user's settings could have an exception written as a result.
	params := url.Values{}
	maps.Copy(params, r.Params)
	params.Set("default_format", "TabSeparated")
	r.Params = params
	resp, err := e.send(ctx, user, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, Result(resp)); err != nil {
		return brokenOff(ctx, err)
	}
	return nil
}

func (e *Engine) send(ctx context.Context, user string, r Request) (*http.Response, error) {
	target, body := "http://"+e.HTTP+"/?"+streamed(r.Params).Encode(), io.Reader(strings.NewReader(r.SQL))
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		target, body = target+"&query="+url.QueryEscape(r.SQL), r.Data
	} else if r.Data != nil {
		body = io.MultiReader(body, r.Data)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, r.Header)
	req.Header.Set("X-ClickHouse-User", user)
	req.Header.Set("X-ClickHouse-Key", e.cfg.password(user))
	resp, err := e.client.Do(req)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, errors.Unwrap(err)) // Without the URL, which holds users' parameters.
	}
	// With progress in the headers, the status line has gone out as 200 before an exception.
	if resp.StatusCode == http.StatusOK && resp.Header.Get("X-ClickHouse-Exception-Code") == "" {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, exception(resp)
}

func exception(resp *http.Response) error {
	code, err := strconv.Atoi(resp.Header.Get("X-ClickHouse-Exception-Code"))
	if err != nil {
		code = int(cherr.Unknown)
	}
	body, err := codec.Decode(resp.Body, resp.Header.Get("Content-Encoding"))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes)) // The engine breaks the stream off after some exceptions.
	resp.Header.Del("Content-Encoding")
	return &cherr.Error{Code: cherr.Code(code), Status: resp.StatusCode, Text: strings.TrimSpace(string(text)), Header: resp.Header}
}
