// Package commandtest runs tables of statements against the decisions of handlers, without a cluster.
package commandtest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Grants are privileges, by what they are on: "db.table", "db", or "" for everything.
type Grants map[string]auth.Privilege

// User returns the user "ann", who has only these grants.
func User(grants Grants) *auth.Principal {
	account := &storev1.Account{Name: "ann"}
	for on, p := range grants {
		database, table, _ := strings.Cut(on, ".")
		account.Grants = append(account.Grants, &storev1.Grant{Database: database, Table: table, Privileges: uint64(p)})
	}
	user, err := auth.Accounts{account.Name: account}.User(account.Name)
	if err != nil {
		panic(err)
	}
	return &user
}

// Case is a statement, and what a decision must make of it.
type Case struct {
	SQL string
	// As is who sends it, or nil for the default user.
	As *auth.Principal
	// Want is the decision as text, with runs of white space as one space. It is empty if there is nothing to do.
	Want string
	// Refusal is a piece of the error's text, such as the name of its code, if the statement must be refused.
	Refusal string
}

// Scope returns that of a statement in the database "default". user is nil for the default user.
func Scope(t *testing.T, head *meta.Head, user *auth.Principal, sql string) scope.Scope {
	t.Helper()
	s, err := resolve.New(sql, "default", nil)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	s.Caller = *cmp.Or(user, new(auth.DefaultUser()))
	return scope.Scope{Statement: s, Head: head, Source: head, Resolver: &resolve.Resolver{Parser: parsetest.Parser}}
}

// Run checks what a decision makes of each case, at one version of the catalog.
func Run(t *testing.T, head *meta.Head, decide func(scope.Scope) (string, error), cases []Case) {
	t.Helper()
	for _, c := range cases {
		got, err := decide(Scope(t, head, c.As, c.SQL))
		got = strings.Join(strings.Fields(got), " ")
		switch {
		case c.Refusal == "" && (err != nil || got != c.Want):
			t.Errorf("%s\n got %q, %v\nwant %q", c.SQL, got, err, c.Want)
		case c.Refusal != "" && (err == nil || !strings.Contains(err.Error(), c.Refusal)):
			t.Errorf("%s\n got %q, %v\nwant an error with %q", c.SQL, got, err, c.Refusal)
		}
	}
}

// Describe returns steps as text, with semicolons between them. It leaves out nil. Tables appear by their ids, and one that the
// steps create as "new".
func Describe(steps ...*storev1.Op) string {
	var lines, renames []string
	for _, step := range steps {
		switch kind := step.GetKind().(type) {
		case nil:
		case *storev1.Op_CreateTable:
			lines = append(lines, "create "+kind.CreateTable.Database+"."+kind.CreateTable.Name)
			renames = append(renames, " to "+kind.CreateTable.Id, " to new")
		default:
			lines = append(lines, describe(step))
		}
	}
	return strings.NewReplacer(renames...).Replace(strings.Join(lines, "; "))
}

func describe(step *storev1.Op) string {
	switch kind := step.Kind.(type) {
	case *storev1.Op_DropTable:
		return "drop " + kind.DropTable.TableId + when(kind.DropTable.IfEmpty, " if empty")
	case *storev1.Op_AlterTable:
		return "alter " + kind.AlterTable.Table.Id + when(kind.AlterTable.BesideMutations, " beside mutations")
	case *storev1.Op_RenameTables:
		var renames []string
		for _, r := range kind.RenameTables.Renames {
			renames = append(renames, r.TableId+" as "+r.Database+"."+r.Name)
		}
		slices.Sort(renames)
		return "rename " + strings.Join(renames, ", ")
	case *storev1.Op_MoveParts:
		return describeMove(kind.MoveParts)
	case *storev1.Op_CreateSnapshot:
		return fmt.Sprintf("create snapshot %s at %d", kind.CreateSnapshot.Name, kind.CreateSnapshot.Version)
	case *storev1.Op_DropSnapshot:
		return "drop snapshot " + kind.DropSnapshot.Name
	case *storev1.Op_PutRecord:
		return when(kind.PutRecord.Kind == nil, "delete ") + when(kind.PutRecord.Kind != nil, "put ") + kind.PutRecord.Key
	}
	return step.String()
}

func describeMove(m *storev1.MoveParts) string {
	verb := "move "
	if m.Keep {
		verb = "copy "
	} else if m.TargetId == "" {
		verb = "remove "
	}
	return verb + when(m.FromDetached, "detached ") + m.TableId +
		when(m.PartitionId != nil, " partition "+m.GetPartitionId()) + when(m.PartId != nil, fmt.Sprint(" part ", m.GetPartId())) +
		when(m.At != nil, fmt.Sprint(" at ", m.GetAt())) + when(m.TargetId != "", " to "+m.TargetId) + when(m.ToDetached, " detached")
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
