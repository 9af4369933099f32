package mutate

import (
	"context"
	"sync"
	"time"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// attemptFunc makes an attempt at a task. It returns soon after ctx has ended.
type attemptFunc func(context.Context, attempt) (*clusterv1.MutateResponse, error)

// dispatch runs a schedule to its end, and returns one reply for each task. Even after an error it returns the packs of all the
// replies that it has had, among them those of tasks that were done twice.
func dispatch(ctx context.Context, s *schedule, try attemptFunc) (replies []*clusterv1.MutateResponse, packs []string, err error) {
	type outcome struct {
		attempt
		reply *clusterv1.MutateResponse
		err   error
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ended, stops := make(chan outcome), map[*task][]context.CancelFunc{}
	for {
		var overdue <-chan time.Time
		if ctx.Err() == nil {
			for _, a := range s.start(time.Now()) {
				running, stop := context.WithCancel(ctx)
				stops[a.task] = append(stops[a.task], stop)
				attempts.Go(func() {
					reply, err := try(running, a)
					ended <- outcome{a, reply, err}
				})
			}
			if late, due := s.nextOverdue(); late.task != nil {
				overdue = time.After(time.Until(due))
			}
		}
		if len(s.running) == 0 {
			return replies, packs, context.Cause(ctx)
		}
		select {
		case <-overdue:
		case o := <-ended:
			packs = append(packs, o.reply.GetPacks()...)
			switch {
			case o.err == nil && s.succeeded(o.attempt, time.Now()):
				replies = append(replies, o.reply)
				for _, stop := range stops[o.task] {
					stop()
				}
			case o.err != nil && s.failed(o.attempt):
				cancel(o.err)
			}
		}
	}
}
