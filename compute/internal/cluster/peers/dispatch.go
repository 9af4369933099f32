package peers

import (
	"context"
	"sync"
	"time"
)

// Dispatch runs a schedule to its end. try has a node attempt the task with a number, and returns soon after its ctx has ended.
//
// Dispatch returns one reply for each task, in no order. spare has what all other attempts have returned, such as those that
// failed or came second. Even after an error it returns the replies that it has had.
func Dispatch[R any](
	ctx context.Context, s *Schedule, try func(ctx context.Context, node string, task int) (R, error),
) (replies, spare []R, err error) {
	type outcome struct {
		attempt
		reply R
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
					reply, err := try(running, a.node, a.task.number)
					ended <- outcome{a, reply, err}
				})
			}
			if late, due := s.nextOverdue(); late.task != nil {
				overdue = time.After(time.Until(due))
			}
		}
		if len(s.running) == 0 {
			return replies, spare, context.Cause(ctx)
		}
		select {
		case <-overdue:
		case o := <-ended:
			if o.err == nil && s.succeeded(o.attempt, time.Now()) {
				replies = append(replies, o.reply)
				for _, stop := range stops[o.task] {
					stop()
				}
				continue
			}
			spare = append(spare, o.reply)
			if o.err != nil && s.failed(o.attempt) {
				cancel(o.err)
			}
		}
	}
}
