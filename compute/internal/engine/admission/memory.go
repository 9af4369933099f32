package admission

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const measureEvery = 100 * time.Millisecond

// LimitMemory ends the largest statement of each user whose statements take more memory than allowed, until ctx ends.
// The engine cannot, since it runs them all as one user. measure returns the bytes of each statement, by id.
func (g *Gate) LimitMemory(ctx context.Context, measure func(context.Context) (map[string]uint64, error)) {
	for watched.Receive(ctx, time.After(measureEvery)) {
		limited := g.limitedUsers()
		if len(limited) == 0 {
			continue
		}
		used, _ := measure(ctx) // An engine that does not answer is replaced.
		for _, u := range limited {
			var sum uint64
			largest := u.passes[0]
			for _, p := range u.passes {
				if sum += used[p.id]; used[p.id] > used[largest.id] {
					largest = p
				}
			}
			if sum > u.most {
				largest.cancel(cherr.New(cherr.MemoryLimitExceeded, "User memory limit exceeded: would use %s, maximum: %s. This query was the largest of user %s",
					humanize.IBytes(sum), humanize.IBytes(u.most), largest.user))
			}
		}
	}
}

type limitedUser struct {
	most   uint64
	passes []*Pass
}

// limitedUsers gives each the highest limit that one of its statements has, as ClickHouse does.
func (g *Gate) limitedUsers() (users []limitedUser) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, passes := range g.passes {
		var u limitedUser
		for p := range passes {
			u.most, u.passes = max(u.most, p.limits.UserMemory), append(u.passes, p)
		}
		if u.most > 0 {
			users = append(users, u)
		}
	}
	return users
}
