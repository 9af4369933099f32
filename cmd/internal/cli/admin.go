package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/cmd/internal/local"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// adminAPI says how a command reaches the admin API, and how it explains a failed call.
type adminAPI struct {
	addr    string
	tls     *clientTLS
	timeout time.Duration
	// afterTimeout tells the user what has become of a call that timed out.
	afterTimeout string
}

// addAdminFlags defines the flags that the operator's commands share. timeout is the default of --timeout.
func addAdminFlags(cmd *cobra.Command, timeout time.Duration) (api *adminAPI, asJSON *bool) {
	api = &adminAPI{tls: addTLSFlags(cmd), afterTimeout: "a change that has begun goes on"}
	f := cmd.Flags()
	f.StringVar(&api.addr, "admin", local.Defaults().Admin, "the `address` of the admin API; TIDEHOUSE_SECRET holds its secret, if any")
	f.DurationVar(&api.timeout, "timeout", timeout, "how long to wait; 0 is for ever")
	return api, f.Bool("json", false, "print the result as JSON")
}

// adminMethod is a method of the admin API's client, such as adminv1.AdminServiceClient.Status.
type adminMethod[Req, Resp any] = func(adminv1.AdminServiceClient, context.Context, Req, ...grpc.CallOption) (Resp, error)

// callAdmin connects, makes one call, and explains its failure.
func callAdmin[Req, Resp any](ctx context.Context, c *adminAPI, method adminMethod[Req, Resp], req Req) (reply Resp, err error) {
	tls, err := c.tls.load()
	if err != nil {
		return reply, err
	}
	s, err := secret.FromEnv(rpc.SecretEnv, slog.Default())
	if err != nil {
		return reply, err
	}
	conn, err := rpc.Dial(c.addr, s, tls)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	if c.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	if reply, err = method(adminv1.NewAdminServiceClient(conn), ctx, req); err != nil {
		return reply, c.explain(status.Convert(err), tls)
	}
	return reply, nil
}

func (c *adminAPI) explain(s *status.Status, tls *certs.Source) error {
	switch {
	case s.Code() == codes.Unavailable && strings.Contains(s.Message(), "connection refused"):
		return fmt.Errorf("no cluster answers at %s (connection refused): %s", c.addr, notRunning("--admin"))
	case s.Code() == codes.Unavailable && (strings.Contains(s.Message(), "missing port") ||
		strings.Contains(s.Message(), "too many colons")):
		return cmdline.Usagef("--admin %q: want host:port, such as %s", c.addr, local.Defaults().Admin)
	case s.Code() == codes.Unavailable && strings.Contains(s.Message(), "looked like an HTTP/1.1 header"):
		return fmt.Errorf("%s speaks HTTP/1, and may be the SQL address: --admin wants the admin API's, by default %s",
			c.addr, local.Defaults().Admin)
	case s.Code() == codes.Unavailable:
		return fmt.Errorf("the admin API at %s is unavailable: %s%s", c.addr, s.Message(), tls.Advice(s.Message(), tlsOn))
	case s.Code() == codes.Unauthenticated && rpc.IsLoopback(c.addr):
		return fmt.Errorf("%s; if `tidehouse up` was given none, it is in the file secret of its --dir", s.Message())
	case s.Code() == codes.DeadlineExceeded:
		return fmt.Errorf("no answer from %s within %v (--timeout); %s", c.addr, c.timeout, c.afterTimeout)
	}
	return errors.New(s.Message())
}

func notRunning(flag string) string {
	return "if it is not running, start it with `tidehouse up`; if it is elsewhere, pass " + flag
}
