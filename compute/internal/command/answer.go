package command

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// AnswerWith returns a result whose rows are those of SELECT and this text. cur has the rest of the statement, which may
// only choose the format and settings.
func (r Request) AnswerWith(cur *sqltext.Cursor, selected string) (Result, error) {
	rest := cur.Rest()
	if !parse.AtEnd(cur) {
		return Result{}, parse.ErrUnknownForm
	}
	return Result{Answer: r.WithSQL("SELECT " + selected + " " + rest)}, nil
}

// AnswerLines is AnswerWith for one column of strings.
func (r Request) AnswerLines(cur *sqltext.Cursor, column string, lines []string) (Result, error) {
	return r.AnswerWith(cur, Lines(lines)+" AS "+sqltext.Name(column))
}

// Lines returns an expression that has a row for each string.
func Lines(lines []string) string {
	quoted := make([]string, len(lines))
	for i, line := range lines {
		quoted[i] = sqltext.Quote(line)
	}
	return "arrayJoin(CAST([" + strings.Join(quoted, ", ") + "], 'Array(String)'))"
}

// PendingBy reports whether a mutation that was given at this version, or earlier, is still pending.
func PendingBy(t *meta.Table, version uint64) bool {
	return slices.ContainsFunc(model.Pending(t.State), func(m *storev1.Mutation) bool { return m.Version <= version })
}
