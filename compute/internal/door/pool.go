package door

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	// poolEvery is the least time between the starts of a lane's commits, once inserts have to wait.
	poolEvery = 100 * time.Millisecond
	// maxPoolBytes bounds the data of the inserts in a pool.
	maxPoolBytes = 32 << 20
)

// errAlone tells an insert that nothing of it was committed, and that it must run on its own.
var errAlone = errors.New("the insert cannot share its parts")

// lanes lets small inserts that are alike commit one after another. The first runs at once and alone. All that
// arrive meanwhile gather in a pool, which commits next.
type lanes struct {
	mu sync.Mutex
	// waiting has an entry for each lane that is committing: its next pool, or nil.
	waiting map[string]*pool
}

// pool is inserts that share a commit.
type pool struct {
	bytes int // guarded by lanes.mu
	// open makes the table in which they gather, once. commit is the first one's way to commit it.
	open   func() (table string, err error)
	commit func() (http.Header, error)
	// roll is set by open if the inserts are known by their rows.
	roll    *roll
	members sync.WaitGroup // those that are still adding their rows
	// spoiled says that the table may hold rows of an insert that has failed.
	spoiled atomic.Bool

	done   chan struct{}
	header http.Header
	err    error
}

// join returns the pool for an insert, which must call members.Done. Without one it runs alone, and then calls leave.
// crowded tells that others may be held up in the node's queue, so that the lane must stay open for them.
func (l *lanes) join(key string, bytes int, newPool func() *pool) (p *pool, leave func(crowded bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, busy := l.waiting[key]
	switch {
	case !busy:
		if l.waiting == nil {
			l.waiting = map[string]*pool{}
		}
		began := time.Now()
		l.waiting[key] = nil
		return nil, func(crowded bool) {
			if crowded {
				go l.drain(key, time.Now())
			} else if !l.closeIfIdle(key) {
				go l.drain(key, began)
			}
		}
	case p == nil:
		p = newPool()
		p.done, l.waiting[key] = make(chan struct{}), p
	case p.bytes+bytes > maxPoolBytes:
		return nil, func(bool) {}
	}
	p.bytes += bytes
	p.members.Add(1)
	return p, nil
}

func (l *lanes) closeIfIdle(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting[key] != nil {
		return false
	}
	delete(l.waiting, key)
	return true
}

// drain commits a lane's pools until none is waiting. The lane stays open between them, so that its clients gather again.
func (l *lanes) drain(key string, began time.Time) {
	for {
		time.Sleep(time.Until(began.Add(poolEvery)))
		if l.closeIfIdle(key) {
			return
		}
		l.mu.Lock()
		p := l.waiting[key]
		l.waiting[key], began = nil, time.Now()
		l.mu.Unlock()
		p.members.Wait()
		p.header, p.err = p.commit()
		close(p.done)
	}
}

// share adds an insert's rows to the pool's table, and waits for the commit. Once they are in, it waits even if ctx ends.
func (p *pool) share(ctx context.Context, add func(ctx context.Context, table string) (http.Header, error)) (http.Header, error) {
	table, err := p.open()
	if err != nil {
		p.members.Done()
		return nil, errAlone
	}
	header, err := add(context.WithoutCancel(ctx), table)
	// These can come after the rows are in.
	if err != nil && cherr.Has(cherr.From(err), cherr.TimeoutExceeded, cherr.MemoryLimitExceeded, cherr.QueryWasCancelled, cherr.Unknown) {
		p.spoiled.Store(true)
	}
	if p.members.Done(); err != nil {
		return nil, err
	}
	<-p.done
	header.Set(versionHeader, p.header.Get(versionHeader))
	var exception *cherr.Error
	if errors.As(p.err, &exception) {
		return header, new(*exception) // Each may change its own.
	}
	return header, p.err
}
