package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func fakeSystem(t *testing.T, name string, handler http.HandlerFunc) system {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return system{name: name, endpoint: testcluster.Endpoint{Addr: server.Listener.Addr().String()}}
}

// answering gives these answers in turn, and then repeats the last.
func answering(answers ...string) http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, answers[min(int(calls.Add(1)), len(answers))-1])
	}
}

func TestSystemsAreWarmedAndThenTakeTurns(t *testing.T) {
	calls := make(chan string, 100)
	var systems []system
	for _, name := range []string{"a", "b"} {
		systems = append(systems, fakeSystem(t, name, func(w http.ResponseWriter, _ *http.Request) {
			calls <- name
			fmt.Fprintln(w, 1)
		}))
	}
	timings, err := measure(t.Context(), systems, []query{{"q", "SELECT 1"}}, 3)
	if err != nil || len(timings) != 1 || len(timings[0].medians) != 2 {
		t.Fatalf("got %v, %v", timings, err)
	}
	var order string
	for len(calls) > 0 {
		order += <-calls
	}
	if want := "ab" + "ab" + "ba" + "ab"; order != want {
		t.Errorf("the order was %s, want %s", order, want)
	}
}

func TestAnyDifferentAnswerFails(t *testing.T) {
	for want, answers := range map[string][]string{
		`b differs from a: row 2 is "3", not "2"`:         {"1\n3"},
		"b differs from a: there are 1 rows, not 2":       {"1"},
		`b has changed its answer: row 1 is "0", not "1"`: {"1\n2", "1\n2", "0\n2"},
	} {
		systems := []system{fakeSystem(t, "a", answering("1\n2")), fakeSystem(t, "b", answering(answers...))}
		if _, err := measure(t.Context(), systems, []query{{"q", "SELECT 1"}}, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
