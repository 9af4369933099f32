package main

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func readTPCHScript(t *testing.T) string {
	script, err := os.ReadFile("../" + tpchScript)
	if err != nil {
		t.Fatal(err)
	}
	return string(script)
}

func TestTPCHHasDefaultTablesAndTheSpecificationsParameters(t *testing.T) {
	h, err := parseTPCH(readTPCHScript(t), 0.5)
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range h.tables {
		if !strings.Contains(table.sql, "ENGINE = MergeTree ORDER BY") || strings.Contains(table.sql, "bucket") {
			t.Errorf("%s is not a default table: %s", table.name, table.sql)
		}
	}
	for i, task := range h.tasks {
		isQuery := strings.HasPrefix(task.sql, "SELECT") || strings.HasPrefix(task.sql, "WITH")
		if want := fmt.Sprintf("tpch_%02d", i+1); task.name != want || !isQuery {
			t.Errorf("want the query %s, got %s: %s", want, task.name, task.sql)
		}
	}
	if sql := h.tasks[10].sql; !strings.Contains(sql, "* 0.0002 FROM") {
		t.Errorf("query 11 lacks the fraction 0.0001 / scale: %s", sql)
	}
	if got, want := h.tasks[12].settings, map[string]string{"join_use_nulls": "1"}; !reflect.DeepEqual(got, want) {
		t.Errorf("query 13 has the settings %v, want %v", got, want)
	}
}

func TestAChangedTPCHScriptIsRefused(t *testing.T) {
	for _, lost := range []string{scriptFraction, "-- 7. ", "CREATE TABLE region"} {
		if _, err := parseTPCH(strings.Replace(readTPCHScript(t), lost, "", 1), 1); err == nil {
			t.Errorf("a script without %q was accepted", lost)
		}
	}
}

func TestParseTasks(t *testing.T) {
	got, err := parseTasks("-- name: a\nA;\n-- name: b/before\nB;\n-- name: b\nC;\n-- name: b/check\nD;")
	if want := []task{{name: "a", sql: "A"}, {name: "b", before: "B", sql: "C", check: "D"}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	for _, names := range []string{"a a/after", "a/before a", "a a/check", "a/before a/check", "a b a/before a/check"} {
		var text string
		for name := range strings.FieldsSeq(names) {
			text += "-- name: " + name + "\nSELECT 1;\n"
		}
		if _, err := parseTasks(text); err == nil {
			t.Errorf("%q was accepted", names)
		}
	}
}

func TestOnlyChoosesComparisonsAndTheirTasks(t *testing.T) {
	for only, want := range map[string]string{
		"":                "kind_final+10 hot_group_by+2 pinned_final+10 tpch_01+21 memory_group_by+1",
		"funnel":          "kind_funnel+0 pinned_funnel+0",
		"^hot|tpch_0[35]": "hot_group_by+2 tpch_03+1",
		"nothing":         "",
		"(":               "",
	} {
		chosen, err := comparisons(readTPCHScript(t), options{only: only, scale: 1})
		var got []string
		for _, c := range chosen {
			got = append(got, fmt.Sprintf("%s+%d", c.tasks[0].name, len(c.tasks)-1))
		}
		if strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %v, %v, want %s", only, got, err, want)
		}
	}
}

func TestTheBusiestNodeIsTheOneThatUsedMostMeanwhile(t *testing.T) {
	got := usageBetween([]time.Duration{100, 0, 20}, []time.Duration{101, 7, 24})
	if want := (usage{busiest: 7, total: 12}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMedianUsageTakesEachFigureByItself(t *testing.T) {
	got := medianUsage([]usage{{1, 20, 900, 4}, {9, 10, 200, 1}, {2, 90, 100, 4}})
	if want := (usage{2, 20, 200, 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestGainsAreJudgedByTheirTargets(t *testing.T) {
	gains := []gain{
		{"a", usage{busiest: 800, total: 800, clock: 300}, usage{busiest: 100, total: 400, clock: 100}},
		{"b", usage{busiest: 900, total: 900, clock: 300}, usage{busiest: 800, total: 1800, clock: 400}},
	}
	var rep report
	for _, judge := range []func(*report, string, []gain){judgeKinds, judgeHotKey, judgePinned, judgeTPCH} {
		judge(&rep, "", gains)
	}
	want := []struct {
		value  float64
		target target
	}{
		{3, atLeast(3)}, {1.125, atLeast(2)}, {1, atMost(1.4)},
		{1.125, atLeast(1)},
		{1.5, atLeast(1.6)},
		{3, atLeast(2)}, {1.125, atLeast(1)}, {1, target{}},
	}
	if len(rep.findings) != len(want) {
		t.Fatalf("got %+v, want %+v", rep.findings, want)
	}
	for i, f := range rep.findings {
		if math.Abs(f.value-want[i].value) > 1e-9 || f.target != want[i].target {
			t.Errorf("finding %d is %+v, want %+v", i, f, want[i])
		}
	}
	if from := rep.findings[1].from; from != "`b`" {
		t.Errorf("the least gain is said to be that of %s", from)
	}
}

func TestMemoryIsMetOnlyByFailingOnOneAndSucceedingOnFour(t *testing.T) {
	for f, want := range map[fit]bool{{many: true}: true, {}: false, {one: true}: false, {one: true, many: true}: false} {
		var rep report
		judgeMemory(&rep, "", []fit{{many: true}, f})
		if got := rep.findings[0].met(); got != want {
			t.Errorf("%+v: met is %v, want %v", f, got, want)
		}
	}
}

func TestEveryRunIsHeldAgainstTheStockServer(t *testing.T) {
	read, write := task{name: "read", sql: "A"}, task{name: "write", before: "B", sql: "C", check: "D"}
	r := &speedupRig{options: options{runs: 2}, answers: map[string]string{"A": "1", "C": "1"}}
	for _, c := range []struct {
		task    task
		answers []string
		differs bool
	}{
		{read, []string{"1"}, false},
		{read, []string{"2", "1"}, true},
		{read, []string{"1", "1", "2"}, true},
		{write, []string{"", "", "1"}, false},
		{write, []string{"1", "1", "2"}, true},
	} {
		_, err := r.medians(t.Context(), []task{c.task}, fakeSystem(t, "s", answering(c.answers...)), nil)
		differs := err != nil && strings.Contains(err.Error(), "differs from the stock server")
		if differs != c.differs || !differs && err != nil {
			t.Errorf("%s with the answers %q: got %v", c.task.name, c.answers, err)
		}
	}
}

func TestOnlyTheMemoryLimitCountsAsOutOfMemory(t *testing.T) {
	for code, want := range map[int]bool{memoryLimitExceeded: true, 210: false} {
		s := fakeSystem(t, "s", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-ClickHouse-Exception-Code", fmt.Sprint(code))
			w.WriteHeader(http.StatusInternalServerError)
		})
		if _, _, err := (task{sql: "A"}).run(t.Context(), s, nil); err == nil || errors.Is(err, errOutOfMemory) != want {
			t.Errorf("code %d gives %v", code, err)
		}
	}
}
