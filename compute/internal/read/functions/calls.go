package functions

import (
	"maps"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Caller returns a view or a dictionary whose query calls a SQL function, directly or not, or else nil.
func Caller(head *meta.Head, function string) *meta.Table {
	set := withCallers(map[string]bool{strings.ToLower(function): true}, head.Records.Functions)
	for _, t := range head.All() {
		if calls(t.Def.View.GetQuery()+"\n"+t.Def.View.GetDictionary().GetClauses(), set) {
			return t
		}
	}
	return nil
}

// calls reports whether SQL calls any of a set of functions, whose names are in lower case.
func calls(sql string, set map[string]bool) bool {
	t := sqltext.Parse(sql)
	for i := range t.Len() {
		if t.At(i+1).Is("(") && set[strings.ToLower(t.At(i).Value())] {
			return true
		}
	}
	return false
}

// withCallers returns a set of functions, and those of defined that call any of them, directly or not.
func withCallers(set map[string]bool, defined map[string]*storev1.Function) map[string]bool {
	set = maps.Clone(set)
	for before := -1; before != len(set); {
		before = len(set)
		for name, f := range defined {
			if calls(f.Lambda, set) {
				set[strings.ToLower(name)] = true
			}
		}
	}
	return set
}
