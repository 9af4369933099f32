package main

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// statementTimeout turns a hang into an error.
const statementTimeout = 10 * time.Minute

// system is a server under test. In every list of systems, and of their figures, Tidehouse comes first and
// its baselines follow.
type system struct {
	name     string
	endpoint testcluster.Endpoint
	// settings go with each statement.
	settings url.Values
	// s3 is what it reaches S3 through, if it does.
	s3 *testcluster.Proxy
}

// with returns the system with further settings.
func (s system) with(settings map[string]string) system {
	all := url.Values{}
	maps.Copy(all, s.settings)
	for name, value := range settings {
		all.Set(name, value)
	}
	s.settings = all
	return s
}

// startSystems starts each system with its default settings. stop ends those that closing the lab does not.
func startSystems(ctx context.Context, lab *testcluster.Lab, opts testcluster.Options) (systems []system, stop func(), err error) {
	cluster, err := lab.Up(ctx, opts)
	if err != nil {
		return nil, nil, err
	}
	plain, err := lab.Plain(ctx, "")
	if err != nil {
		return nil, nil, err
	}
	return []system{front(cluster), {name: "Local table", endpoint: plain.Endpoint}}, plain.Stop, nil
}

// do runs a statement, and times it up to the last byte of its result.
func (s system) do(ctx context.Context, req testcluster.Request) (testcluster.Reply, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	req.Params = s.settings
	start := time.Now()
	reply, err := s.endpoint.Do(ctx, req)
	took := time.Since(start)
	if err == nil {
		err = reply.Err()
	}
	if err != nil {
		err = fmt.Errorf("%s: %.80q: %w", s.name, req.SQL, err)
	}
	return reply, took, err
}

// query returns a statement's result, without the last newline.
func (s system) query(ctx context.Context, sql string) (string, time.Duration, error) {
	reply, took, err := s.do(ctx, testcluster.Request{SQL: sql})
	return strings.TrimSuffix(reply.Body, "\n"), took, err
}

// exec runs statements in turn.
func (s system) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, _, err := s.query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

const s3Delay = 30 * time.Millisecond

// distantS3 starts an S3 server whose every answer takes s3Delay more. The caller closes the proxy.
func distantS3(ctx context.Context, lab *testcluster.Lab) (*testcluster.Proxy, error) {
	s3, err := lab.S3(ctx)
	if err != nil {
		return nil, err
	}
	return distant(s3)
}

// distant returns a new prefix of a server, behind a proxy that adds s3Delay.
func distant(s3 *testcluster.S3Server) (*testcluster.Proxy, error) {
	proxy, err := testcluster.NewProxy(s3.NewStorage())
	if err == nil {
		proxy.Delay(s3Delay)
	}
	return proxy, err
}
