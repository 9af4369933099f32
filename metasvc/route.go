package metasvc

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
)

const (
	// electionWait is how long a call waits for there to be a leader.
	electionWait = 2 * leaseSeconds * time.Second
	// forwardedKey marks a call that has been passed on once, so that stale routes cannot form a loop.
	forwardedKey = "tidehouse-forwarded"
)

var errNoLeader = status.Error(codes.Unavailable, "metad has no leader at the moment")

// route is where calls go: to this metad's own term, or else to another metad.
type route struct {
	term   *term
	addr   string
	leader *grpc.ClientConn
}

func (r route) usable() bool { return r.term != nil || r.leader != nil }

// resolve returns a usable route, and a context for following it. For a term, that context ends with the term.
func (s *service) resolve(ctx context.Context) (route, context.Context, context.CancelFunc, error) {
	forwarded := len(metadata.ValueFromIncomingContext(ctx, forwardedKey)) > 0
	wait, stop := context.WithTimeout(ctx, electionWait)
	defer stop()
	r, err := s.route.Await(wait, route.usable)
	if err != nil || r.term == nil && forwarded {
		return r, nil, nil, errNoLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	if r.term == nil {
		return r, metadata.AppendToOutgoingContext(ctx, forwardedKey, "1"), cancel, nil
	}
	unhook := context.AfterFunc(r.term.alive, cancel)
	return r, context.WithValue(ctx, termKey{}, r.term), func() { unhook(); cancel() }, nil
}

type termKey struct{}

// termOf returns the term in which a handler runs.
func termOf(ctx context.Context) *term { return ctx.Value(termKey{}).(*term) }

// dispatch runs Tidehouse's unary calls in the current term, or forwards them to the leader.
func (s *service) dispatch(caller context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if !strings.HasPrefix(info.FullMethod, "/tidehouse.") {
		return handle(caller, req)
	}
	r, ctx, cancel, err := s.resolve(caller)
	if err != nil {
		return nil, err
	}
	defer cancel()
	if r.term != nil {
		resp, err := handle(ctx, req)
		return resp, asStatus(caller, err)
	}
	resp := &emptypb.Empty{} // It keeps any message's bytes, as fields that it does not know.
	return resp, asStatus(caller, r.leader.Invoke(ctx, info.FullMethod, req, resp))
}

// asStatus gives an error its gRPC code. What has none yet comes from etcd or the end of a term, and a retry may succeed.
func asStatus(caller context.Context, err error) error {
	s, coded := status.FromError(err)
	switch {
	case err == nil:
		return nil
	case caller.Err() != nil:
		return status.FromContextError(caller.Err()).Err()
	case coded && s.Code() != codes.Canceled:
		return err
	}
	return status.Errorf(codes.Unavailable, "metad's leader is changing: %v", err)
}

// asFailure gives a code to the error of an operator's long call, which unlike others may come from S3.
func asFailure(ctx context.Context, err error) error {
	code := codes.FailedPrecondition
	switch _, coded := status.FromError(err); {
	case coded, ctx.Err() != nil, errors.Is(err, journal.ErrDeposed):
		return err
	case errors.Is(err, backup.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, backup.ErrExists):
		code = codes.AlreadyExists
	case errors.Is(err, seal.ErrCorrupt), errors.Is(err, objstore.ErrNotFound):
		code = codes.DataLoss
	}
	return status.Error(code, err.Error())
}
