package meta

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/retry"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	// retryFor is how long a call is retried.
	retryFor = 10 * time.Second
	// cutOffAfter is for how long heartbeats must fail before other calls fail at once. It outlasts a change of leader.
	cutOffAfter = 7 * time.Second
	// attemptTimeout is when a call moves on from a metad that may be frozen.
	attemptTimeout = 3 * time.Second
	longestPause   = 200 * time.Millisecond
)

// callPolicy is how a call is retried.
type callPolicy struct {
	timeout time.Duration // of one attempt
	// whileCutOff has the call made even while the node is cut off, when others fail at once.
	whileCutOff bool
	// measuresOutage has the call's failures count toward the node being cut off.
	measuresOutage bool
}

var (
	normalCall = callPolicy{timeout: attemptTimeout}
	forcedCall = callPolicy{timeout: attemptTimeout, whileCutOff: true}
	// A heartbeat moves on sooner, so that the next metad is reached before the node is dropped.
	heartbeatCall = callPolicy{timeout: time.Second, whileCutOff: true, measuresOutage: true}
)

// outageState is for how long heartbeats have failed since a leader last answered any call, and the latest reason.
type outageState struct {
	length time.Duration
	reason string
}

// after adds a failed attempt. It counts for no more than it can take, so that a pause of the node itself cuts nothing off.
func (s outageState) after(took time.Duration, reason string) outageState {
	return outageState{s.length + min(took, heartbeatCall.timeout+longestPause), reason}
}

// unavailable is the error of a call that no leader has answered. sent says that one may have received it.
type unavailable struct {
	error
	sent bool
}

func (u unavailable) Unwrap() error { return u.error }

func errUnavailable(reason string, sent bool) error {
	return unavailable{cherr.New(cherr.NetworkError, "The metadata service is unavailable: %s", reason), sent}
}

// Unavailable reports whether a call failed because no leader answered it.
func Unavailable(err error) bool { return errors.As(err, new(unavailable)) }

// CutOff reports whether the node has had no leader for longer than a change of leader takes.
func (c *Client) CutOff() bool { return c.outage.Get().length >= cutOffAfter }

type method[Req, Resp any] = func(clusterv1.MetaServiceClient, context.Context, Req, ...grpc.CallOption) (Resp, error)

// call makes a request, trying each metad in turn for as long as none can serve it and the node is not cut off.
func call[Req, Resp any](ctx context.Context, c *Client, m method[Req, Resp], req Req) (Resp, error) {
	return callAs(ctx, c, normalCall, m, req)
}

// callAs is call under a policy.
func callAs[Req, Resp any](ctx context.Context, c *Client, policy callPolicy, m method[Req, Resp], req Req) (resp Resp, err error) {
	began, sent := time.Now(), false
	last, delays := began, retry.Delays(5*time.Millisecond, longestPause)
	for {
		if s := c.outage.Get(); s.length >= cutOffAfter && !policy.whileCutOff {
			return resp, errUnavailable(fmt.Sprintf("this node has reached no leader for over %v (%s)", cutOffAfter, s.reason), sent)
		}
		var reached peer.Peer // stays empty without a connection
		i := c.preferred.Load()
		attempt, cancel := context.WithTimeout(ctx, policy.timeout)
		resp, err = m(clusterv1.NewMetaServiceClient(c.conns[i]), attempt, req, grpc.Peer(&reached))
		cancel()
		if err != nil && ctx.Err() != nil {
			return resp, context.Cause(ctx)
		}
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			c.outage.Set(outageState{})
			return resp, err
		}
		c.preferred.CompareAndSwap(i, (i+1)%uint32(len(c.conns)))
		now, reason := time.Now(), status.Convert(err).Message()
		if policy.measuresOutage {
			c.outage.Update(func(s outageState) outageState { return s.after(now.Sub(last), reason) })
		}
		last = now
		sent = sent || reached.Addr != nil
		if now.Sub(began) > retryFor {
			return resp, errUnavailable(reason, sent)
		}
		retry.Wait(ctx, delays) // If ctx has ended, the next attempt reports it.
	}
}
