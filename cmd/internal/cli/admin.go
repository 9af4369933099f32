package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/cmd/internal/local"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// adminCommand is what the operator's commands share: their flags, one call, and explaining its failure.
type adminCommand struct {
	flags
	app     App
	addr    *string
	tls     *clientTLS
	asJSON  *bool
	timeout *time.Duration
	// late says what a timeout leaves.
	late string
}

type statusReply interface {
	GetStatus() *adminv1.ClusterStatus
}

func (a App) adminCommand(name, operands string, timeout time.Duration) adminCommand {
	f := newFlags(name, operands)
	return adminCommand{
		flags:   f,
		app:     a,
		addr:    f.String("admin", local.Defaults().Admin, "the `address` of the admin API; TIDEHOUSE_SECRET holds its secret, if any"),
		tls:     f.clientTLS(),
		asJSON:  f.Bool("json", false, "print the result as JSON"),
		timeout: f.Duration("timeout", timeout, "how long to wait; 0 is for ever"),
		late:    "a change that has begun goes on",
	}
}

// ask makes one call.
func ask[R any](ctx context.Context, c adminCommand, do func(context.Context, adminv1.AdminServiceClient) (R, error)) (reply R, err error) {
	tls, err := c.tls.load()
	if err != nil {
		return reply, err
	}
	s, err := secret.FromEnv(rpc.SecretEnv, slog.Default())
	if err != nil {
		return reply, err
	}
	conn, err := rpc.Dial(*c.addr, s, tls)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	if *c.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *c.timeout)
		defer cancel()
	}
	if reply, err = do(ctx, adminv1.NewAdminServiceClient(conn)); err != nil {
		return reply, c.explain(status.Convert(err), tls)
	}
	return reply, nil
}

// call makes a call that returns the cluster's status, and prints that.
func (c adminCommand) call(ctx context.Context, do func(context.Context, adminv1.AdminServiceClient) (statusReply, error)) error {
	reply, err := ask(ctx, c, do)
	if err != nil {
		return err
	}
	if *c.asJSON {
		return printJSON(c.app.Out, reply.GetStatus())
	}
	return printTable(c.app.Out, reply.GetStatus())
}

func (c adminCommand) explain(s *status.Status, tls *certs.Source) error {
	switch {
	case s.Code() == codes.Unavailable && strings.Contains(s.Message(), "connection refused"):
		return fmt.Errorf("no cluster answers at %s (connection refused): %s", *c.addr, notRunning("--admin"))
	case s.Code() == codes.Unavailable && (strings.Contains(s.Message(), "missing port") || strings.Contains(s.Message(), "too many colons")):
		return usageError{fmt.Errorf("--admin %q: want host:port, such as %s", *c.addr, local.Defaults().Admin)}
	case s.Code() == codes.Unavailable && strings.Contains(s.Message(), "looked like an HTTP/1.1 header"):
		return fmt.Errorf("%s speaks HTTP/1, and may be the SQL address: --admin wants the admin API's, by default %s", *c.addr, local.Defaults().Admin)
	case s.Code() == codes.Unavailable:
		return fmt.Errorf("the admin API at %s is unavailable: %s%s", *c.addr, s.Message(), tls.Advice(s.Message(), tlsOn))
	case s.Code() == codes.Unauthenticated && rpc.IsLoopback(*c.addr):
		return fmt.Errorf("%s; if `tidehouse up` was given none, it is in the file secret of its --dir", s.Message())
	case s.Code() == codes.DeadlineExceeded:
		return fmt.Errorf("no answer from %s within %v (--timeout); %s", *c.addr, *c.timeout, c.late)
	}
	return errors.New(s.Message())
}

func notRunning(flag string) string {
	return "if it is not running, start it with `tidehouse up`; if it is elsewhere, pass " + flag
}

func (a App) status(ctx context.Context, args []string) error {
	c := a.adminCommand("status", "", 15*time.Second)
	if _, err := c.parse(args, 0, 0); err != nil {
		return err
	}
	return c.call(ctx, func(ctx context.Context, admin adminv1.AdminServiceClient) (statusReply, error) {
		return admin.Status(ctx, &adminv1.StatusRequest{})
	})
}

func (a App) scale(ctx context.Context, args []string) error {
	c := a.adminCommand("scale", "N", 10*time.Minute)
	group := c.String("group", "", "the `name` of the compute group, if not the default one; a group that is named may go to 0")
	readOnly := c.Bool("read-only", false, "start the group's nodes read-only")
	operands, err := c.parse(args, 1, 1)
	if err != nil {
		return err
	}
	nodes, err := strconv.ParseUint(operands[0], 10, 32)
	if err != nil || nodes == 0 && *group == "" {
		return usageError{fmt.Errorf("cannot scale to %q: want a number of nodes, at least 1", operands[0])}
	}
	return c.call(ctx, func(ctx context.Context, admin adminv1.AdminServiceClient) (statusReply, error) {
		return admin.Scale(ctx, &adminv1.ScaleRequest{Nodes: uint32(nodes), Group: *group, ReadOnly: *readOnly})
	})
}

func (a App) drain(ctx context.Context, args []string) error {
	c := a.adminCommand("drain", "NODE", 10*time.Minute)
	operands, err := c.parse(args, 1, 1)
	if err != nil {
		return err
	}
	return c.call(ctx, func(ctx context.Context, admin adminv1.AdminServiceClient) (statusReply, error) {
		return admin.Drain(ctx, &adminv1.DrainRequest{NodeId: operands[0]})
	})
}

func (a App) upgrade(ctx context.Context, args []string) error {
	c := a.adminCommand("upgrade", "[FORMAT]", time.Minute)
	operands, err := c.parse(args, 0, 1)
	if err != nil {
		return err
	}
	var format uint64
	if len(operands) > 0 {
		if format, err = strconv.ParseUint(operands[0], 10, 16); err != nil || format == 0 {
			return usageError{fmt.Errorf("cannot upgrade to %q: want a format's number, as `tidehouse status` shows it", operands[0])}
		}
	}
	return c.call(ctx, func(ctx context.Context, admin adminv1.AdminServiceClient) (statusReply, error) {
		return admin.Upgrade(ctx, &adminv1.UpgradeRequest{Format: uint32(format)})
	})
}
