package sql

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	alternatives = regexp.MustCompile(`\{\{([^{}]*)\}\}`)
	placeholder  = regexp.MustCompile(`\$([a-z]+)(?:\((\w+)\))?`)
	lineBreak    = regexp.MustCompile(`\n\t*`)
)

// expand picks one of the templates and fills it in. {{x|y|}} becomes x, y or nothing, and may be nested.
// A word after a dollar sign, as in $source(a), becomes a piece of SQL, which is drawn anew each time: see piece.
func (m queryMaker) expand(templates ...string) string {
	text := lineBreak.ReplaceAllString(m.of(templates...), " ")
	for alternatives.MatchString(text) {
		text = alternatives.ReplaceAllStringFunc(text, func(list string) string {
			return m.of(strings.Split(list[2:len(list)-2],
				"|")...)
		})
	}
	return placeholder.ReplaceAllStringFunc(text, func(call string) string {
		parts := placeholder.FindStringSubmatch(call)
		return m.piece(parts[1], parts[2])
	})
}

// piece returns the SQL for a placeholder. Columns without a table's alias are generatedColumns.
func (m queryMaker) piece(name, alias string) string {
	switch name {
	case "source":
		return m.source(alias)
	case "table":
		return m.table(alias)
	case "stored":
		return m.of(plainTables...)
	case "keyed":
		return m.of(keyedTables...)
	case "rows":
		return m.rows(m.filter("r"))
	case "filter":
		return m.filter(alias)
	case "where":
		return m.where(alias)
	case "key":
		return m.groupingKey()
	case "aggregate":
		return m.exactAggregate()
	case "join":
		return m.of("JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
	case "k":
		return fmt.Sprint(m.IntN(12))
	case "id":
		return fmt.Sprint(m.IntN(240))
	case "count":
		return fmt.Sprint(1 + m.IntN(9))
	case "database":
		return m.database
	case "parameter":
		return m.parameter(alias, fmt.Sprint(1+m.IntN(11)))
	}
	panic("a template has the unknown placeholder $" + name)
}

// sometimesSet gives one query in four one of these settings, each written as name=value. They may change its answer.
func (m queryMaker) sometimesSet(settings ...string) {
	if m.IntN(4) == 0 {
		name, value, _ := strings.Cut(m.of(settings...), "=")
		m.params.Set(name, value)
	}
}

// stagedShapes are the families of queries that try the rules by which a query is cut into stages.
// They read generatedTables, keyTables and typedTables.
func (m queryMaker) stagedShapes() []shape {
	return []shape{
		{"grouping", m.grouping}, {"grouping without keys", m.ungrouped}, {"aliases that hide columns", m.shadowing},
		{"grouping of a grouping", m.regrouping}, {"DISTINCT and LIMIT BY", m.firstOfEach}, {"windows", m.windows},
		{"ORDER BY", m.ordering}, {"join with filters", m.filteredJoin}, {"join with one partner", m.singlePartnerJoin},
		{"chain of joins", m.joinChain}, {"join of subqueries", m.derivedJoin}, {"work after a join", m.afterJoin},
		{"ARRAY JOIN and keys", m.unnesting}, {"join keys of two types", m.typedJoin}, {"IN over two types", m.typedIn},
		{"keys of every type", m.typedGrouping}, {"IN anywhere", m.membership}, {"scalar and correlated", m.dependent},
		{"CTEs", m.commonTables}, {"views", m.views}, {"set operations in subqueries", m.innerSets}, {"lookup", m.lookup},
		{"lookup of every type", m.typedLookup}, {"parameters anywhere", m.parameterized}, {"now and rand", m.volatile},
	}
}
