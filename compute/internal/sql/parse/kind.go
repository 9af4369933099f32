package parse

import "github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"

// Kind says which handler runs a statement. It follows from the leading keywords, so a statement of any kind may still be no valid SQL.
type Kind uint8

// The kinds of statement.
const (
	// Unknown is any statement that has no handler, and any text that is no statement.
	Unknown Kind = iota
	// Empty has nothing but white space and comments.
	Empty

	// Select begins with SELECT, FROM or WITH, or is a read in brackets.
	Select
	Describe
	Explain
	Show
	Exists

	// Set is any SET but SET ROLE. It includes SET DEFAULT ROLE.
	Set
	SetRole
	Use
	// Begin is BEGIN or START TRANSACTION.
	Begin
	Commit
	Rollback

	// Insert includes WITH … INSERT INTO.
	Insert
	// CreateTable is CREATE or REPLACE of a table, view or dictionary, or of anything else that has no kind of its own.
	CreateTable
	CreateDatabase
	CreateFunction
	CreateSnapshot
	CreatePublication
	// DropTable is DROP of a table, view or dictionary, or of anything else that has no kind of its own.
	DropTable
	DropDatabase
	DropFunction
	DropSnapshot
	DropPublication
	Undrop
	AlterTable
	// AlterOther is ALTER of anything but a table or an account.
	AlterOther
	Delete
	Update
	Optimize
	Truncate
	Attach
	Detach
	Rename
	Exchange
	Publish
	Kill
	System
	// Account is GRANT or REVOKE, or CREATE, ALTER or DROP of a user or role.
	Account

	kindCount
)

// leadingKeywords finds a kind by the words that a statement begins with. The first entry that matches holds.
var leadingKeywords = []struct {
	words []string
	kind  Kind
}{
	{[]string{"SELECT"}, Select},
	{[]string{"INSERT"}, Insert},
	{[]string{"FROM"}, Select},
	{[]string{"DESCRIBE"}, Describe},
	{[]string{"DESC"}, Describe},
	{[]string{"EXPLAIN"}, Explain},
	{[]string{"SHOW"}, Show},
	{[]string{"EXISTS"}, Exists},
	{[]string{"SET", "ROLE"}, SetRole},
	{[]string{"SET"}, Set},
	{[]string{"USE"}, Use},
	{[]string{"BEGIN"}, Begin},
	{[]string{"START"}, Begin},
	{[]string{"COMMIT"}, Commit},
	{[]string{"ROLLBACK"}, Rollback},
	{[]string{"DROP", "DATABASE"}, DropDatabase},
	{[]string{"DROP", "FUNCTION"}, DropFunction},
	{[]string{"DROP", "SNAPSHOT"}, DropSnapshot},
	{[]string{"DROP", "PUBLICATION"}, DropPublication},
	{[]string{"DROP", "USER"}, Account},
	{[]string{"DROP", "ROLE"}, Account},
	{[]string{"DROP"}, DropTable},
	{[]string{"UNDROP"}, Undrop},
	{[]string{"ALTER", "TABLE"}, AlterTable},
	{[]string{"ALTER", "USER"}, Account},
	{[]string{"ALTER", "ROLE"}, Account},
	{[]string{"ALTER"}, AlterOther},
	{[]string{"DELETE"}, Delete},
	{[]string{"UPDATE"}, Update},
	{[]string{"OPTIMIZE"}, Optimize},
	{[]string{"TRUNCATE"}, Truncate},
	{[]string{"ATTACH"}, Attach},
	{[]string{"DETACH"}, Detach},
	{[]string{"RENAME"}, Rename},
	{[]string{"EXCHANGE"}, Exchange},
	{[]string{"PUBLISH"}, Publish},
	{[]string{"KILL"}, Kill},
	{[]string{"SYSTEM"}, System},
	{[]string{"GRANT"}, Account},
	{[]string{"REVOKE"}, Account},
}

// kindOf is the one place where a statement's kind is derived.
func kindOf(t *sqltext.Text) Kind {
	switch first := t.At(0); {
	case first.Kind == sqltext.End:
		return Empty
	case first.Is("WITH"):
		if t.Find(0, t.Len(), "INSERT", "INTO") < t.Len() {
			return Insert
		}
		return Select
	case first.Is("("):
		return bracketedKind(t)
	case first.Is("CREATE", "REPLACE"):
		return createKind(t)
	}
	for _, entry := range leadingKeywords {
		if t.Has(0, entry.words...) {
			return entry.kind
		}
	}
	return Unknown
}

// bracketedKind is the kind of a statement that begins with a bracket, which only a query can.
func bracketedKind(t *sqltext.Text) Kind {
	at := 0
	for t.At(at).Is("(") {
		at++
	}
	if t.At(at).Is("SELECT", "WITH", "FROM", "SHOW", "DESCRIBE", "DESC", "EXISTS", "EXPLAIN") {
		return Select
	}
	return Unknown
}

// createKind is the kind of a statement that begins with CREATE, CREATE OR REPLACE or REPLACE.
func createKind(t *sqltext.Text) Kind {
	object, creates, replaces := t.At(1), t.At(0).Is("CREATE"), t.At(0).Is("REPLACE")
	if t.Has(0, "CREATE", "OR", "REPLACE") {
		object, replaces = t.At(3), true
	}
	switch {
	case object.Is("USER", "ROLE") && creates:
		return Account
	case object.Is("DATABASE") && !replaces:
		return CreateDatabase
	case object.Is("SNAPSHOT") && !replaces:
		return CreateSnapshot
	case object.Is("FUNCTION"):
		return CreateFunction
	case object.Is("PUBLICATION"):
		return CreatePublication
	}
	return CreateTable
}

// String returns the name of the kind's constant.
func (k Kind) String() string { return kinds[k].name }
