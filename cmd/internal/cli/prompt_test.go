package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	ctrlC, ctrlD, ctrlR = "\x03", "\x04", "\x12"
	keyUp               = "\x1b[A"
)

// sessionServer stands in for a node. It has one session, answers a statement with its text, and runs SLOW until
// the client leaves.
type sessionServer struct {
	addr, login string // login is user:password
	progress    bool   // whether it has system.processes

	mu                  sync.Mutex
	database, runningID string
	expired, closed     bool
	locked              int // for how many more requests the session is in use
	params              []url.Values
	statements          []string
}

func (s *sessionServer) start(t *testing.T) *sessionServer {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.addr = server.Listener.Addr().String()
	return s
}

func (s *sessionServer) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *sessionServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	sql, params := string(body), r.URL.Query()
	refuse := func(code int) {
		w.Header().Set("X-ClickHouse-Exception-Code", strconv.Itoa(code))
		http.Error(w, fmt.Sprintf("Code: %d. DB::Exception: refused", code), http.StatusBadRequest)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch user, password, _ := r.BasicAuth(); {
	case user+":"+password != cmp.Or(s.login, "default:"):
		refuse(516)
	case strings.Contains(sql, "system.processes") && !s.progress:
		refuse(48)
	case strings.Contains(sql, "system.processes"):
		if strings.Contains(sql, "'"+s.runningID+"'") && !params.Has("session_id") {
			fmt.Fprint(w, "2500000\t1048576\t10000000\n")
		}
	case params.Has("close_session"):
		s.closed = true
	case s.locked > 0:
		s.locked--
		refuse(373)
	case s.expired && params.Has("session_check"):
		refuse(372)
	case strings.Contains(sql, "currentDatabase()"):
		fmt.Fprint(w, cmp.Or(params.Get("database"), s.database, "default"))
	case params.Has("session_id"):
		s.params, s.statements = append(s.params, params), append(s.statements, sql)
		switch name, use := strings.CutPrefix(sql, "USE "); {
		case use:
			s.database = name
		case sql == "FAIL":
			refuse(62)
		case strings.HasSuffix(sql, "SLOW"):
			s.runningID = params.Get("query_id")
			s.mu.Unlock()
			<-r.Context().Done()
			s.mu.Lock()
			s.runningID, s.locked = "", 2
		default:
			w.Header().Set("X-ClickHouse-Summary", `{"read_rows":"1200","read_bytes":"2048","written_rows":"0","result_rows":"3"}`)
			fmt.Fprintf(w, "<%s|%s>\n", params.Get("default_format"), sql)
		}
	}
}

func (s *sessionServer) awaitRunning(t *testing.T, want bool) {
	t.Helper()
	must(t, testcluster.Await(t.Context(), func(context.Context) (err error) {
		s.with(func() {
			if (s.runningID != "") != want {
				err = fmt.Errorf("the running query is %q", s.runningID)
			}
		})
		return err
	}))
}

func (s *sessionServer) wantStatements(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.statements, want) {
		t.Errorf("the server ran %q, want %q", s.statements, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// person sits at a terminal, on which this binary runs as tidehouse.
type person struct {
	*testcluster.Terminal
	t *testing.T
}

func sitDown(t *testing.T, s *sessionServer, home string, env []string, flags ...string) person {
	self, err := os.Executable()
	must(t, err)
	lab := &testcluster.Lab{Dir: home, Binary: self}
	terminal, err := lab.OnTerminal(append(env, boardEnv+"="+home), append([]string{"sql", "--http", s.addr}, flags...)...)
	must(t, err)
	t.Cleanup(terminal.Close)
	return person{terminal, t}
}

// types presses keys, and waits for what must follow.
func (p person) types(keys string, shown ...string) {
	p.t.Helper()
	must(p.t, p.Type(keys))
	must(p.t, p.Expect(p.t.Context(), shown...))
}

func (p person) leaves(keys string) {
	p.t.Helper()
	p.types(keys)
	must(p.t, p.Wait(p.t.Context()))
	if p.Changed() {
		p.t.Error("the terminal's modes were not put back")
	}
}

func TestPromptJoinsLinesAndOutlivesErrors(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"xterm", "dumb"} {
		t.Run(kind, func(t *testing.T) {
			s := new(sessionServer).start(t)
			p := sitDown(t, s, t.TempDir(), []string{"TERM=" + kind})
			p.types("", "Connected to "+s.addr, "default :) ")
			p.types("SELECT\r", " -> ")
			p.types("';';\r", "<PrettyCompact|SELECT\r\n';'>", "3 rows in ", "Read 1,200 rows, 2.0 KiB", ":) ")
			p.types("FAIL; skipped;\r", "Code: 62.", ":) ")
			p.types("SELECT dropped\r", " -> ")
			p.types(ctrlC, "\n", ":) ")
			p.types("help\r", "Ctrl-R", ":) ")
			p.types("SELECT 2\\G\r", "<Vertical|SELECT 2>", ":) ")
			p.types("SELECT 3 FORMAT CSV;\r", "Ok, in ", ":) ")
			p.leaves("exit\rC;\r")
			s.wantStatements(t, "SELECT\n';'", "FAIL", "SELECT 2", "SELECT 3 FORMAT CSV")
		})
	}
}

func TestCtrlCCancelsTheStatementAndNotThePrompt(t *testing.T) {
	t.Parallel()
	for progress, line := range map[bool]string{true: "25%: 2.50 million rows, 1.0 MiB", false: " s\r"} {
		s := (&sessionServer{progress: progress}).start(t)
		p := sitDown(t, s, t.TempDir(), nil)
		p.types("", ":) ")
		p.types("SELECT SLOW; skipped;\r", "\n", line)
		s.awaitRunning(t, true)
		p.types(ctrlC, "Cancelled.\r\n", ":) ")
		s.awaitRunning(t, false)
		p.types("INSERT SLOW;\r") // It finds the session still in use.
		s.awaitRunning(t, true)
		p.types(ctrlC, "whole or not at all", ":) ")
		s.awaitRunning(t, false)
		p.types("SELECT 1;\r", "|SELECT 1>", ":) ")
		p.leaves(ctrlD)
		s.wantStatements(t, "SELECT SLOW", "INSERT SLOW", "SELECT 1")
		if strings.Contains(p.Output(), "Code: ") {
			t.Errorf("the prompt shows an error of its own requests: %q", p.Output())
		}
	}
}

func TestHistoryOutlivesThePromptButKeepsNoPassword(t *testing.T) {
	t.Parallel()
	s, home := new(sessionServer).start(t), t.TempDir()
	p := sitDown(t, s, home, nil)
	p.types("", ":) ")
	p.types("SELECT 'old';\r", "'old'>", ":) ")
	p.types("SELECT -- why\r\t2;\r", "2>", ":) ")
	p.types("CREATE USER u IDENTIFIED\rBY 'hunter2';\r", "'hunter2'>", ":) ")
	p.types(keyUp+"\r", "IDENTIFIED BY 'hunter2'>", ":) ")
	p.leaves(ctrlD)
	path := filepath.Join(home, ".tidehouse_history")
	text, err := os.ReadFile(path)
	info, statErr := os.Stat(path)
	if must(t, errors.Join(err, statErr)); string(text) != "SELECT 'old';\nSELECT 2;\n" || info.Mode() != 0o600 {
		t.Errorf("the history has the mode %v and holds %q", info.Mode(), text)
	}

	p = sitDown(t, s, home, nil)
	p.types("", ":) ")
	p.types(keyUp+"\r", "|SELECT 2>", ":) ")
	p.types(ctrlR+"old\r", "|SELECT 'old'>", ":) ")
	p.leaves(ctrlD)
}

func TestPromptKeepsOneSessionAndTellsOfItsLoss(t *testing.T) {
	t.Parallel()
	s := new(sessionServer).start(t)
	p := sitDown(t, s, t.TempDir(), nil, "--database", "first", "--param_n=7")
	p.types("", "first :) ")
	p.types("USE second;\r", "Ok, in ", "second :) ")
	p.types("SET a = 1;\r", "Ok, in ", ":) ")
	s.with(func() { s.expired, s.database = true, "" })
	p.types("DROP TABLE t;\r", "the session has ended", "second :) ")
	p.types("SELECT 1;\r", "|SELECT 1>", ":) ")
	p.leaves("quit;\r")
	s.wantStatements(t, "USE second", "SET a = 1", "SELECT 1")
	s.with(func() {
		first, last := s.params[0], s.params[len(s.params)-1]
		if first.Get("session_id") != last.Get("session_id") || last.Get("database") != "second" || last.Get("param_n") != "7" || !s.closed {
			t.Errorf("the requests had %v; the session is closed: %v", s.params, s.closed)
		}
	})
}

func TestPasswordIsAskedForWithoutEcho(t *testing.T) {
	t.Parallel()
	s := (&sessionServer{login: "ann:hunter2"}).start(t)
	asked := func() person {
		p := sitDown(t, s, t.TempDir(), nil, "--user", "ann")
		p.types("", "Password of ann: ")
		if !p.Changed() {
			t.Error("the echo is on as the password is asked for")
		}
		return p
	}
	p := asked()
	p.types("hunter2\r", "default :) ")
	if p.leaves(ctrlD); strings.Contains(p.Output(), "hunter2") {
		t.Errorf("the terminal shows %q", p.Output())
	}
	for keys, reason := range map[string]string{"wrong\r": "Code: 516.", ctrlC: "no password was given"} {
		p = asked()
		if p.types(keys, reason); p.Wait(t.Context()) == nil || p.Changed() {
			t.Errorf("after %q: want a failure, and the terminal's modes put back", keys)
		}
	}
	p = sitDown(t, s, t.TempDir(), nil, "--user", "ann", "--password", "hunter2")
	p.types("", "default :) ")
	p.leaves(ctrlD)
}
