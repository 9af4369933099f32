package auth

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// run applies a statement for a user, in database "shop".
func (as Accounts) run(user, sql string) error {
	by, err := as.User(user)
	if err != nil {
		return err
	}
	changed, err := as.Change(sqltext.NewCursor(sql), by, "shop")
	if err == nil {
		maps.Copy(as, changed)
		maps.DeleteFunc(as, func(name string, _ *storev1.Account) bool { return as[name] == nil })
	}
	return err
}

func accountsAfter(t testing.TB, statements ...string) Accounts {
	t.Helper()
	as := Accounts{}
	for _, sql := range statements {
		if err := as.run(Default, sql); err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
	}
	return as
}

// The last GRANT or REVOKE that covers a table decides, and SHOW GRANTS says how to get the same again.
func FuzzGrantsAgreeWithTheirHistory(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed)
	}
	scopes := []Scope{{}, {"a", ""}, {"b", ""}, {"a", "t"}, {"a", "u"}, {"b", "t"}}
	tables := append([]Scope{{"a", "other"}, {"b", "other"}, {"other", "t"}}, scopes[3:]...)
	f.Fuzz(func(t *testing.T, seed uint64) {
		r, history, want := rand.New(rand.NewPCG(seed, 0)), []string{"CREATE USER u"}, map[Scope]Privilege{}
		for range 12 {
			scope := scopes[r.IntN(len(scopes))]
			name, granting := []string{"SELECT", "INSERT", "ALTER", "ALTER DELETE", "ALL"}[r.IntN(5)], r.IntN(2) == 0
			form := map[bool]string{true: "GRANT %s ON %s TO u", false: "REVOKE %s ON %s FROM u"}[granting]
			history = append(history, fmt.Sprintf(form, name, scope))
			p, _ := privilegeNamed(name)
			for _, table := range tables {
				if scope.covers(table) && granting {
					want[table] |= p
				} else if scope.covers(table) {
					want[table] &^= p
				}
			}
		}
		first := accountsAfter(t, history...)
		for _, as := range []Accounts{first, accountsAfter(t, append(history[:1:1], first.Grants(first["u"])...)...)} {
			user, _ := as.User("u")
			for _, table := range tables {
				for _, p := range []Privilege{Select, Insert, AlterUpdate, AlterDelete, DropTable} {
					if user.has(p, table) != (want[table]&p != 0) {
						t.Fatalf("%s on %s is wrong after %q, shown as %q", p.names(table), table, history, as.Grants(as["u"]))
					}
				}
			}
		}
	})
}

func TestStatementsAreRefused(t *testing.T) {
	for sql, want := range map[string]cherr.Code{
		"GRANT SELECT ON shop.t TO other":                   0,
		"GRANT SELECT ON shop.* TO other":                   cherr.AccessDenied, // Its option has a hole.
		"GRANT INSERT ON shop.t TO other":                   cherr.AccessDenied,
		"REVOKE INSERT ON shop.t FROM other":                cherr.AccessDenied,
		"GRANT boss TO lead":                                cherr.AccessDenied,
		"ALTER USER lead IDENTIFIED BY 'x'":                 cherr.AccessDenied,
		"GRANT SELECT ON shop.t TO nobody":                  cherr.UnknownRole,
		"GRANT SELECT ON shop.t TO default":                 cherr.AccountIsFixed,
		"GRANT S3 ON shop.t TO other":                       cherr.InvalidGrant,
		"GRANT SELECT(n) ON shop.t TO other":                cherr.NotImplemented,
		"GRANT SELECT ON shop.t TO other WITH ADMIN OPTION": cherr.NotImplemented,
	} {
		as := accountsAfter(t, "CREATE USER lead, other", "CREATE ROLE boss", "GRANT SELECT ON * TO lead WITH GRANT OPTION",
			"GRANT INSERT ON * TO lead", "REVOKE ALL ON secret FROM lead")
		if err := as.run("lead", sql); err == nil && want != 0 || err != nil && !cherr.Has(err, want) {
			t.Errorf("%s: got %v, want code %d", sql, err, want)
		}
	}
}

func TestPasswordsAreSaltedAndNeverEchoed(t *testing.T) {
	as := accountsAfter(t, "CREATE USER a, b IDENTIFIED BY 'tide'", "CREATE USER none",
		"CREATE USER hashed IDENTIFIED WITH sha256_hash BY 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad' SALT 'c'")
	for user, password := range map[string]string{"a": "tide", "b": "tide", "none": "", "hashed": "ab"} {
		p := as[user].Password
		if !PasswordMatches(p, password) || PasswordMatches(p, password+"x") || strings.Contains(as[user].String(), "tide") {
			t.Errorf("%s has %v", user, p)
		}
	}
	if string(as["a"].Password.Hash) == string(as["b"].Password.Hash) {
		t.Error("equal passwords have equal hashes")
	}
	if err := as.run(Default, "CREATE USER c IDENTIFIED BY tide"); err == nil || strings.Contains(err.Error(), "tide") {
		t.Errorf("got %v", err)
	}
}
