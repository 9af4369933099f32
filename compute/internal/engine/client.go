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

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/codec"
	"github.com/tidehouse/tidehouse/internal/sqltext"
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
	return resp, nil
}

// UserRows runs a query as the restricted user and returns its whole result as text.
func (e *Engine) UserRows(ctx context.Context, sql string, params url.Values) ([][]string, error) {
	return e.rows(ctx, restrictedUser, sql, params)
}

// Ask is UserRows for a request without data.
func (e *Engine) Ask(ctx context.Context, r Request) ([][]string, error) {
	return e.rows(ctx, r.user(), r.SQL, r.Params)
}

// ExecIn runs a statement with all rights, in a database.
func (e *Engine) ExecIn(ctx context.Context, database, sql string) error {
	_, err := e.rows(ctx, adminUser, sql, url.Values{"database": {database}})
	return err
}

// Rows runs a query with all rights and returns its whole result as text. Whatever the SQL holds of users'
// must be quoted, or must already have run as the restricted user.
func (e *Engine) Rows(ctx context.Context, sql string) ([][]string, error) {
	return e.rows(ctx, adminUser, sql, nil)
}

// Exec runs statements in turn, as Rows does, and stops at the first error.
func (e *Engine) Exec(ctx context.Context, statements ...string) error {
	return e.ExecWith(ctx, nil, statements...)
}

// ExecWith is Exec with settings.
func (e *Engine) ExecWith(ctx context.Context, settings url.Values, statements ...string) error {
	for _, sql := range statements {
		if _, err := e.rows(ctx, adminUser, sql, settings); err != nil {
			return err
		}
	}
	return nil
}

// Remote returns the table engine that reads database.table on the engines with these IDs, as the restricted user.
func (e *Engine) Remote(engines []string, database, table string) (string, error) {
	addresses, err := e.addresses(engines)
	args := []string{addresses, database, table, restrictedUser, e.cfg.password(restrictedUser)}
	for i, arg := range args {
		args[i] = sqltext.Quote(arg)
	}
	return "Remote(" + strings.Join(args, ", ") + ")", err
}

// DictionarySource returns the clause that fills a dictionary from this engine, as the restricted user.
func (e *Engine) DictionarySource(arguments string) string {
	return "SOURCE(CLICKHOUSE(" + arguments + " USER '" + restrictedUser + "' PASSWORD '" + e.cfg.password(restrictedUser) + "'))"
}

// Dir is the engine's folder, the only one that it can read.
func (e *Engine) Dir() string { return e.cfg.Dir }

var tsvEscapes = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\b`, "\b", `\f`, "\f")

func (e *Engine) rows(ctx context.Context, user, sql string, params url.Values) ([][]string, error) {
	own := url.Values{}
	maps.Copy(own, params)
	own.Set("default_format", "TabSeparated")
	resp, err := e.send(ctx, user, Request{SQL: sql, Params: own})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(Result(resp))
	if err != nil {
		return nil, brokenOff(ctx, err)
	}
	var rows [][]string
	for line := range strings.Lines(string(text)) {
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range row {
			row[i] = tsvEscapes.Replace(row[i])
		}
		rows = append(rows, row)
	}
	return rows, nil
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
