package sql

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// verdict is how one file fared. It matched if it has neither a refusal nor a difference.
type verdict struct {
	file string
	// refusals are the messages of the statements that got NOT_IMPLEMENTED.
	refusals []string
	// difference describes the first statement with another answer.
	difference string
	// selects counts those that succeeded, and distributed those of them that ran on several nodes.
	selects, distributed int
	// scattered counts the SELECTs whose tables lie on several nodes, and unspread lists those of them that ran on one.
	scattered int
	unspread  []unspreadSelect
	// offScript counts the statements that the reference failed without a hint, or not as their hint says.
	offScript int
}

// unspreadSelect is a query that ran on one node, and the last line of its EXPLAIN.
type unspreadSelect struct {
	line        int
	sql, reason string
}

func (v verdict) outcome() string {
	switch {
	case v.difference != "":
		return "different"
	case len(v.refusals) > 0:
		return "refused"
	}
	return "match"
}

// verdicts gathers those of one folder.
type verdicts struct {
	mu  sync.Mutex
	all []verdict
}

func (vs *verdicts) add(v verdict) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.all = append(vs.all, v)
}

// spread counts the SELECTs whose tables lie on several nodes, and those of them that ran on several.
func (vs *verdicts) spread() (spread, of int) {
	for _, v := range vs.all {
		spread, of = spread+v.scattered-len(v.unspread), of+v.scattered
	}
	return spread, of
}

var (
	errorFrame  = regexp.MustCompile(`(?s)^Code: \d+\. (DB::Exception: )?|\.? \(NOT_IMPLEMENTED\).*`)
	particulars = regexp.MustCompile("'[^']*'|`[^`]*`|\\bdb\\d+\\S*|\\b\\d+\\b")
)

// report returns each file's outcome with any difference and its unspread SELECTs, and a summary with the totals.
// That has the refusals by kind, and the reasons for not spreading.
func (vs *verdicts) report(layout string) (files, summary string) {
	slices.SortFunc(vs.all, func(a, b verdict) int { return cmp.Compare(a.file, b.file) })
	var total verdict
	var different, refused, offScript int
	kinds, reasons := map[string][]string{}, map[string]int{}
	for _, v := range vs.all {
		total.selects, total.distributed, offScript = total.selects+v.selects, total.distributed+v.distributed, offScript+
			min(v.offScript, 1)
		files += fmt.Sprintf("%s\t%s\t%s\t%d of %d distributed\n", v.outcome(), layout, v.file, v.distributed, v.selects)
		for _, s := range v.unspread {
			files += fmt.Sprintf("    not spread, line %d: %.500s\n        %s\n", s.line, strings.Join(strings.Fields(s.sql), " "),
				s.reason)
			reasons[reasonKind(s.reason)]++
		}
		switch {
		case v.difference != "":
			different++
			files += "    " + strings.ReplaceAll(strings.TrimSpace(v.difference), "\n", "\n    ") + "\n"
		case len(v.refusals) > 0:
			refused++
			kind := fmt.Sprintf("%.160s", particulars.ReplaceAllString(errorFrame.ReplaceAllString(v.refusals[0], ""), "…"))
			kinds[kind] = append(kinds[kind], v.file)
		}
	}
	commonFirst := func(a, b string) int { return cmp.Or(len(kinds[b])-len(kinds[a]), cmp.Compare(a, b)) }
	for _, kind := range slices.SortedFunc(maps.Keys(kinds), commonFirst) {
		summary += fmt.Sprintf("%4d refused: %s\n     %s\n", len(kinds[kind]), kind, strings.Join(kinds[kind], " "))
	}
	for _, reason := range commonestFirst(reasons) {
		summary += fmt.Sprintf("%4d not spread: %s\n", reasons[reason], reason)
	}
	summary += fmt.Sprintf("%s: %s SELECTs whose tables lie on several nodes were spread\n", layout, share(vs.spread()))
	matched := len(vs.all) - different - refused
	summary += fmt.Sprintf("%s: %s files match, %d refused, %d different; %s SELECTs ran distributed; "+
		"the reference departs from the hints of %d files\n",
		layout, share(matched, len(vs.all)), refused, different, share(total.distributed, total.selects), offScript)
	return files, summary
}

// reasonKind is the last line of an EXPLAIN without its names and numbers.
func reasonKind(line string) string {
	return fmt.Sprintf("%.200s", particulars.ReplaceAllString(line, "…"))
}

func commonestFirst(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
}

func share(part, whole int) string {
	return fmt.Sprintf("%d of %d (%.1f%%)", part, whole, 100*float64(part)/float64(max(whole, 1)))
}
