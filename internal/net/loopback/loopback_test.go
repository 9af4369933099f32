package loopback

import (
	"net/http"
	"sync"
	"testing"
	"time"
)

func TestCloseWaitsForAHandlerAndSendsNoReplyForIt(t *testing.T) {
	entered, cancelled, finish, closed := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})
	s, err := Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		<-r.Context().Done()
		close(cancelled)
		<-finish
	}))
	if err != nil {
		t.Fatal(err)
	}
	var all sync.WaitGroup
	defer all.Wait()
	defer close(finish)
	all.Go(func() {
		if reply, err := http.Get("http://" + s.Addr()); err == nil {
			reply.Body.Close()
			t.Errorf("a request that was cut short got %s", reply.Status)
		}
	})
	<-entered
	all.Go(func() {
		s.Close()
		close(closed)
	})
	<-cancelled
	select {
	case <-closed:
		t.Error("Close returned while a handler was running")
	case <-time.After(100 * time.Millisecond):
	}
}
