package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const timesAsFast = "times as fast"

// gain is what a task takes on one node, and on several.
type gain struct {
	name      string
	one, many usage
}

func (g gain) byBusiest() float64 { return ratio(g.one.busiest, g.many.busiest) }
func (g gain) byClock() float64   { return ratio(g.one.clock, g.many.clock) }

// cost is the processor time of all nodes over that of one.
func (g gain) cost() float64 { return ratio(g.many.total, g.one.total) }

// summarize returns the geometric mean of a figure, and the gains with its least and its greatest value. It needs at least one gain.
func summarize(gains []gain, of func(gain) float64) (mean float64, least, greatest gain) {
	var values []float64
	for _, g := range gains {
		values = append(values, of(g))
	}
	order := func(a, b gain) int { return cmp.Compare(of(a), of(b)) }
	return geometricMean(values), slices.MinFunc(gains, order), slices.MaxFunc(gains, order)
}

func addMean(rep *report, title string, gains []gain, of func(gain) float64, t target) {
	mean, least, greatest := summarize(gains, of)
	rep.add(title, mean, timesAsFast, t, "the geometric mean of %d, from %.2f to %.2f", len(gains), of(least), of(greatest))
}

func addLeast(rep *report, title string, gains []gain, t target) {
	_, least, _ := summarize(gains, gain.byBusiest)
	rep.add(title+", the least gain", least.byBusiest(), timesAsFast, t, "`%s`", least.name)
}

func addCost(rep *report, title string, gains []gain, t target) {
	mean, _, greatest := summarize(gains, gain.cost)
	rep.add(title+", all nodes' processor time", mean, times+"one node", t,
		"the geometric mean; `%s` takes %.2f", greatest.name, greatest.cost())
}

func judgeKinds(rep *report, title string, gains []gain) {
	addMean(rep, title, gains, gain.byBusiest, atLeast(3))
	addLeast(rep, title, gains, atLeast(2))
	addCost(rep, title, gains, atMost(1.4))
}

func judgeHotKey(rep *report, title string, gains []gain) { addLeast(rep, title, gains, atLeast(1)) }

func judgePinned(rep *report, title string, gains []gain) {
	addMean(rep, title+", by the clock", gains, gain.byClock, atLeast(1.6))
}

func judgeTPCH(rep *report, title string, gains []gain) {
	addMean(rep, title, gains, gain.byBusiest, atLeast(2))
	addLeast(rep, title, gains, atLeast(1))
	addCost(rep, title, gains, target{})
}

// fit says whether a task had enough memory on one node, and on several.
type fit struct {
	name      string
	one, many bool
}

// judgeMemory counts the tasks that only several nodes can do. One that a single node can do shows nothing, and is a miss too.
func judgeMemory(rep *report, title string, fits []fit) {
	verb := map[bool]string{true: "succeeds", false: "fails"}
	var passed float64
	var outcomes []string
	for _, f := range fits {
		if !f.one && f.many {
			passed++
		}
		outcomes = append(outcomes, fmt.Sprintf("`%s` %s on one and %s on four", f.name, verb[f.one], verb[f.many]))
	}
	rep.add(title, passed, "queries succeed only on four", atLeast(float64(len(fits))), "%s", strings.Join(outcomes, "; "))
}

func processorTable(title string, gains []gain) string {
	var b strings.Builder
	writeHeader(&b, title+", processor ms", "one node", "busiest of four", "all four", "gain", "cost", "nodes used")
	for _, g := range gains {
		writeRow(&b, "`"+g.name+"`", milliseconds(g.one.busiest), milliseconds(g.many.busiest), milliseconds(g.many.total),
			figure(g.byBusiest()), figure(g.cost()), nodesUsed(g.many))
	}
	return b.String()
}

func clockTable(title string, gains []gain) string {
	var b strings.Builder
	writeHeader(&b, title+", ms", "one node", "two", "gain", "nodes used")
	for _, g := range gains {
		writeRow(&b, "`"+g.name+"`", milliseconds(g.one.clock), milliseconds(g.many.clock), figure(g.byClock()), nodesUsed(g.many))
	}
	return b.String()
}

func nodesUsed(u usage) string {
	if u.nodes == 0 {
		return ""
	}
	return fmt.Sprint(u.nodes)
}
