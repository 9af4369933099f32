package door

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var defaults = settings.Defaults{
	"max_threads": {Name: "max_threads", Value: "8"}, "max_block_size": {Name: "max_block_size", Value: "65409"},
	"log_comment": {Name: "log_comment"}, "threads": {Name: "threads", AliasFor: "max_threads"},
	settings.QueryMemory: {Name: settings.QueryMemory, Value: "0"},
}

// ann has two roles, of which only "reader" may read. Her profile sets three settings, and limits her time and memory.
func ann() *storev1.Account {
	a := &storev1.Account{Id: "1", Name: "ann", Password: &storev1.Password{Hash: []byte("old")}, Roles: []string{"2", "3"}}
	for name, value := range map[string]string{
		"max_threads": "1", "max_block_size": "1", "log_comment": "profile", settings.QueryMemory: "1000", settings.QueryTime: "3",
	} {
		a.Settings = append(a.Settings, &storev1.ProfileSetting{Name: name, Value: &value})
	}
	return a
}

func withAccounts(user *storev1.Account) *meta.Head {
	head := metatest.Head()
	head.Records.Accounts = map[string]*storev1.Account{
		"ann":    user,
		"reader": {Id: "2", Name: "reader", Role: true, Grants: []*storev1.Grant{{Privileges: uint64(auth.Select)}}},
		"idle":   {Id: "3", Name: "idle", Role: true},
		"admin":  {Id: "4", Name: "admin", Role: true},
	}
	head.Records.Sessions = map[string]*storev1.Session{}
	return head
}

func annAsks(sql, params string) Request {
	values, _ := url.ParseQuery(params)
	return Request{Client: &Client{User: "ann", account: ann()}, Input: resolve.Input{SQL: sql, Params: values}, Session: Session{ID: "s"}}
}

func prepareAt(head *meta.Head, req Request) (*resolve.Statement, error) {
	spilling := func(bytes int64) map[string]string { return map[string]string{"spill_at": fmt.Sprint(bytes / 2)} }
	p, err := prepare(req, parse.New(req.Input.SQL), head, defaults, spilling)
	return p.statement, err
}

func TestARequestOverridesItsSessionAndThatTheProfile(t *testing.T) {
	head, req := withAccounts(ann()), annAsks("SELECT 1", "log_comment=request")
	stored := &storev1.Session{Database: "sales", Temporary: "temp", Params: map[string][]byte{"max_threads": {'2'}, "log_comment": []byte("session")}}
	head.Records.Sessions[sessionKey(req)] = stored
	before := proto.CloneOf(stored)
	s, err := prepareAt(head, req)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(s.Caller.User(), s.Caller.Temporary, s.Database, s.Params.Get("spill_at"),
		s.Settings["max_block_size"], s.Settings["max_threads"], s.Settings["log_comment"])
	if want := "ann temp sales 500 1 2 request\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !proto.Equal(stored, before) {
		t.Errorf("the catalog's record has changed to %v", stored)
	}
	if limits := limitsOf(s); limits.Time != 3*time.Second+timeGrace {
		t.Errorf("the queue gives the statement %v", limits.Time)
	}
}

func TestUsersDoNotShareASessionOfTheSameName(t *testing.T) {
	req, other := annAsks("", ""), Request{Client: &Client{User: auth.Default}, Session: Session{ID: "s"}}
	if sessionKey(req) == sessionKey(other) {
		t.Error("ann has the default user's session")
	}
}

func TestPrepareRefuses(t *testing.T) {
	newPassword, newAccount := ann(), ann()
	newPassword.Password.Hash, newAccount.Id = []byte("new"), "5"
	checked := annAsks("SELECT 1", "")
	checked.Session.Check = true
	for name, c := range map[string]struct {
		user *storev1.Account
		req  Request
		want string
	}{
		"a changed password":         {newPassword, annAsks("SELECT 1", ""), "AUTHENTICATION_FAILED"},
		"another user of that name":  {newAccount, annAsks("SELECT 1", ""), "AUTHENTICATION_FAILED"},
		"a session that must exist":  {ann(), checked, "SESSION_NOT_FOUND"},
		"a role that is not granted": {ann(), annAsks("SELECT 1", "role=admin"), "SET_NON_GRANTED_ROLE"},
		"a limit lifted in the URL":  {ann(), annAsks("SELECT 1", "max_memory_usage=2000"), "SETTING_CONSTRAINT_VIOLATION"},
		"a limit named by a parameter": {
			ann(), annAsks("SELECT 1 SETTINGS {x:Identifier} = 0", "param_x=max_memory_usage"), "SETTING_CONSTRAINT_VIOLATION",
		},
		"a limit lifted in a clause": {ann(), annAsks("SELECT (SELECT 1 SETTINGS max_memory_usage = 0)", ""), "SETTING_CONSTRAINT_VIOLATION"},
	} {
		if _, err := prepareAt(withAccounts(c.user), c.req); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func TestAConnectionOutlastsItsPasswordButNotItsAccount(t *testing.T) {
	client, changed := &Client{User: "ann", account: ann()}, ann()
	changed.Password.Hash = []byte("new")
	client.confirm(withAccounts(changed))
	if _, err := client.principal(withAccounts(changed)); err == nil {
		t.Error("a password that was old at the login is accepted")
	}
	client.confirm(withAccounts(ann()))
	if _, err := client.principal(withAccounts(changed)); err != nil {
		t.Errorf("after a change of the password: %v", err)
	}
	changed.Id = "5"
	if _, err := client.principal(withAccounts(changed)); err == nil {
		t.Error("the connection goes on as another user of the same name")
	}
}

func TestOnlyActiveRolesGrant(t *testing.T) {
	for _, c := range []struct {
		params, session string
		mayRead         bool
	}{
		{"", "", true},
		{"role=idle", "", false},
		{"role=idle&role=reader", "", true},
		{"", `[]`, false},
		{"", `["reader"]`, true},
		{"role=idle", `["reader"]`, false},
	} {
		head, req := withAccounts(ann()), annAsks("SELECT 1", c.params)
		if c.session != "" {
			head.Records.Sessions[sessionKey(req)] = &storev1.Session{Params: map[string][]byte{roleParam: []byte(c.session)}}
		}
		s, err := prepareAt(head, req)
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		if err := s.Caller.Need(auth.Select, "default", "t"); (err == nil) != c.mayRead || s.Params.Has(roleParam) {
			t.Errorf("%+v: reading gives %v, with the parameters %v", c, err, s.Params)
		}
	}
}

func TestSetRole(t *testing.T) {
	head := withAccounts(ann())
	user, err := auth.UserAt(head, "ann")
	if err != nil {
		t.Fatal(err)
	}
	commandtest.Run(t, head, func(s scope.Scope) (string, error) {
		names, all, err := chosenRoles(s)
		return fmt.Sprint(names, all), err
	}, cases{
		{SQL: "SET ROLE DEFAULT", As: &user, Want: "[] true"},
		{SQL: "SET ROLE ALL", As: &user, Want: "[] true"},
		{SQL: "SET ROLE NONE", As: &user, Want: "[] false"},
		{SQL: "SET ROLE 'idle', reader", As: &user, Want: "[idle reader] false"},
		{SQL: "SET ROLE ALL EXCEPT idle", As: &user, Want: "[reader] false"},
		{SQL: "SET ROLE admin", As: &user, Refusal: "SET_NON_GRANTED_ROLE"},
		{SQL: "SET ROLE idle reader", As: &user, Refusal: parse.ErrUnknownForm.Error()},
	})
}

func TestSet(t *testing.T) {
	commandtest.Run(t, metatest.Head(), func(s scope.Scope) (string, error) {
		tokens := s.Cursor().Text
		next, changed, err := applySet(map[string][]byte{"max_threads": {'2'}}, tokens, parse.SettingsAt(tokens, 0), defaults)
		return fmt.Sprintf("%s %s", next, changed.Encode()), err
	}, cases{
		{SQL: "SET log_comment = 'a b'", Want: "map[log_comment:a b max_threads:2] log_comment=a+b"},
		{SQL: "SET threads = 1e1", Want: "map[max_threads:10] max_threads=10"},
		{SQL: "SET threads = DEFAULT", Want: "map[] max_threads=8"},
		{SQL: "SET max_threads = {n:UInt8}", Refusal: "A parameter as a value"},
	})
}

func TestAMomentIsAVersionASnapshotOrATime(t *testing.T) {
	head := metatest.Catalog{Snapshots: []*storev1.NamedSnapshot{{Name: "monday", Version: 7}}}.Head()
	s := commandtest.Scope(t, head, nil, "SELECT 1")
	for moment, want := range map[string]string{"12": "12 0", "monday": "7 0", "1970-01-01 00:00:02": "0 2000", "tuesday": ""} {
		got := ""
		if req, ok := readMoment(s, moment); ok {
			got = fmt.Sprint(req.GetVersion(), req.GetUnixMillis())
		}
		if got != want {
			t.Errorf("%s gives the version and time %q, want %q", moment, got, want)
		}
	}
}

func TestChangesAreOfOneStoredTable(t *testing.T) {
	head := metatest.Head(metatest.Table("a", "n UInt8"), metatest.Table("b", "n UInt8"), metatest.View("v", "SELECT n FROM default.a", "n UInt8"))
	const refusal = "changes_since is for a SELECT"
	commandtest.Run(t, head, func(s scope.Scope) (string, error) {
		table, err := tableOfChanges(t.Context(), s)
		if err != nil {
			return "", err
		}
		return table.Def.Name, nil
	}, cases{
		{SQL: "SELECT * FROM a", Want: "a"},
		{SQL: "INSERT INTO b SELECT * FROM a", Want: "a"},
		{SQL: "SELECT * FROM a JOIN b USING n", Refusal: refusal},
		{SQL: "SELECT * FROM v", Refusal: refusal},
		{SQL: "DESCRIBE a", Refusal: refusal},
	})
}

func TestOnlyATTLCanBePassedOver(t *testing.T) {
	def := metatest.Table("a", "n UInt8")
	ttl := &clusterv1.Disruption{Cause: storev1.Cause_CAUSE_TTL, Version: 4}
	drop := &clusterv1.Disruption{Cause: storev1.Cause_CAUSE_DROP, Version: 5}
	for _, c := range []struct {
		others    []*clusterv1.Disruption
		ignoreTTL bool
		want      string
	}{
		{nil, false, "<nil>"},
		{[]*clusterv1.Disruption{ttl}, true, "<nil>"},
		{[]*clusterv1.Disruption{ttl, drop}, false, "as_of = 4"},
		{[]*clusterv1.Disruption{ttl, drop}, true, "as_of = 5"},
	} {
		if err := checkOnlyInserts(def, c.others, c.ignoreTTL); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %s", c, err, c.want)
		}
	}
}
