package load

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// on intercepts the statements that begin with a word.
func on(verb string, do func(http.ResponseWriter) bool) func(http.ResponseWriter, string) bool {
	return func(w http.ResponseWriter, statement string) bool { return strings.HasPrefix(statement, verb) && do(w) }
}

func TestOneStatementChangesTheTable(t *testing.T) {
	if r := (trial{table: cleanSchema}).load(t, clean, cleanJSON); r.verbs() != "INSERT" || r.out != "Loaded 6 rows into t.\n" {
		t.Errorf("an existing table: %q, %q, %v", r.verbs(), r.out, r.err)
	}
	r := trial{}.load(t, clean, cleanJSON)
	if r.verbs() != "CREATE INSERT RENAME" || strings.Contains(r.statements[0]+r.statements[1], "`t`") {
		t.Errorf("a new table: %q, %v", r.statements, r.err)
	}
}

func TestABadLastRowBreaksOffTheInsert(t *testing.T) {
	trial{table: "n UInt8"}.load(t, "n\n"+strings.Repeat("1\n", 100_000), "n\n1\n256\n").wantRefusal(t, "b, line 3, column n")
}

func TestAFailedLoadDropsOnlyItsOwnTable(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	for name, c := range map[string]struct {
		ctx  context.Context
		verb string
		do   func(http.ResponseWriter) bool
	}{
		"insert refused": {t.Context(), "INSERT", func(w http.ResponseWriter) bool { return refuse(w, 243, "no space") }},
		"rows lost":      {t.Context(), "INSERT", func(http.ResponseWriter) bool { return true }},
		"name taken":     {t.Context(), "RENAME", func(w http.ResponseWriter) bool { return refuse(w, 57, "it exists") }},
		"interrupted":    {ctx, "INSERT", func(http.ResponseWriter) bool { interrupt(); return true }},
	} {
		r := trial{intercept: on(c.verb, c.do)}.loadFiles(c.ctx, t, writeFiles(t, clean)...)
		if r.err == nil || !strings.Contains(r.err.Error(), "nothing was loaded") || strings.Contains(r.verbs(), "RENAME") {
			t.Fatalf("%s: %q, %v", name, r.verbs(), r.err)
		}
		if got, want := r.statements[len(r.statements)-1], "DROP TABLE IF EXISTS "+strings.Fields(r.statements[0])[2]; got != want {
			t.Errorf("%s: the last statement is %q, want %q", name, got, want)
		}
	}
}

func TestALostReplyIsNotCalledAFailure(t *testing.T) {
	for _, do := range []func(http.ResponseWriter) bool{
		func(http.ResponseWriter) bool { panic(http.ErrAbortHandler) },
		func(w http.ResponseWriter) bool { return refuse(w, codeUnknownOutcome, "unknown") },
	} {
		for _, tr := range []trial{{table: cleanSchema, intercept: on("INSERT", do)}, {intercept: on("RENAME", do)}} {
			if r := tr.load(t, clean); !errors.Is(r.err, errUnknown) || strings.Contains(r.err.Error(), "nothing was loaded") {
				t.Errorf("got %v", r.err)
			}
		}
	}
}

func TestTheEnginesComplaintGetsItsPlace(t *testing.T) {
	tr := trial{table: "id UUID", intercept: on("INSERT", func(w http.ResponseWriter) bool {
		return refuse(w, 376, "Cannot parse UUID: (while reading the value of key id): (at row 3)")
	})}
	tr.load(t, "id\nx\n", "ID\nx\n\nx\nx\n").wantRefusal(t, "b, line 4, column ID: Cannot parse UUID")
}

func TestAFileThatChangesMeanwhileIsRefused(t *testing.T) {
	for _, changed := range []string{"k\nx\ny\nz\n", "k\nx\n", "k\nxyz\n"} {
		files := writeFiles(t, "k\nx\ny\n")
		tr := trial{intercept: on("CREATE", func(http.ResponseWriter) bool { return os.WriteFile(files[0], []byte(changed), 0o600) != nil })}
		tr.loadFiles(t.Context(), t, files...).wantRefusal(t, "changed while")
	}
}

func TestTableNames(t *testing.T) {
	for text, want := range map[string][]string{
		"t": {"t"}, "db.t": {"db", "t"}, "`a.b`": {"a.b"}, "my-table": {"my-table"}, "t--x": {"t--x"}, "t; DROP TABLE u": {"t; DROP TABLE u"},
	} {
		if got := tableName(text); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTheBarFitsTheTerminal(t *testing.T) {
	if got := bar("Loading", 1, 2, 3*time.Second, 0); got != "Loading  50% [###############               ] 3 s" {
		t.Error(got)
	}
	if got := bar("Loading", 3, 2, 0, 18); got != "Loading 100% [###" {
		t.Error(got)
	}
}
