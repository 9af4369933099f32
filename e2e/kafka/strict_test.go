package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// sampledTopic returns a new database, and a topic of its name that holds some messages.
func sampledTopic(t *testing.T, messages ...string) (testcluster.Endpoint, *Topic) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	t.Cleanup(func() { _, _ = e.Query(context.WithoutCancel(t.Context()), "DROP TABLE t_queue") })
	k := NewTopic(t, e.Database, 1, "")
	k.Produce(0, messages...)
	return e, k
}

// awaitCommitted waits until the partition's messages before an offset are rows or letters.
func awaitCommitted(t testing.TB, e testcluster.Endpoint, offset int) {
	t.Helper()
	Eventually(t, Answers(e, "SELECT next_offset"+ownStates, fmt.Sprint(offset)))
}

func TestKafkaAddReadsDatesByTheirEvidence(t *testing.T) {
	for format, pattern := range map[string]string{"JSON": `{"day": "03/%02d/2026", "n": 1.5}`, "CSV": "03/%02d/2026;1,5"} {
		t.Run(format, func(t *testing.T) {
			var messages []string
			for day := 1; day <= 28; day++ {
				messages = append(messages, fmt.Sprintf(pattern, day))
			}
			e, k := sampledTopic(t, messages[:12]...)
			output, err := k.RunKafkaAdd(e)
			WantFailure(t, output, err, "--date-order")
			k.Produce(0, messages[12:]...)
			k.MustRunKafkaAdd(e)
			k.Produce(0, fmt.Sprintf(pattern, 32))
			awaitCommitted(t, e, 29)
			WantResult(t, e, "SELECT min(a), max(a), uniqExact(a), sum(b) FROM (SELECT * EXCEPT kafka_time FROM t) AS named(a, b)",
				"2026-03-01\t2026-03-28\t28\t42")
			Contains(t, "the letter", Run(t, e, "SELECT error"+ownLetter), "03/32/2026", "is not a date")
		})
	}
	t.Run("stated", func(t *testing.T) {
		e, k := sampledTopic(t, `{"day": "03/04/2026"}`)
		k.MustRunKafkaAdd(e, "--date-order", "dmy")
		Eventually(t, Answers(e, "SELECT day FROM t", "2026-04-03"))
	})
}

func TestKafkaAddMakesALetterOfWhatItsColumnWouldChange(t *testing.T) {
	good := map[string]json.RawMessage{}
	const message = `{"ts": 1767225600, "n": 1, "x": 0.5, "day": "2026-01-02", "zip": "01234", ` +
		`"list": [1], "geo": {"lat": 1.5, "seen": "03/01/2026"}}`
	Check(t, json.Unmarshal([]byte(message), &good))
	e, k := sampledTopic(t, message)
	k.MustRunKafkaAdd(e)
	misfits := []struct{ column, value, cause string }{
		{"n", `18446744073709551617`, "beyond the range"}, {"n", `9223372036854775808`, "beyond the range"},
		{"n", `12.5`, "decimal places"},
		{"n", `null`, "not Nullable"}, {"n", `"007"`, "code"}, {"x", `0.12345678901234567891`, "more digits"},
		{"day", `"2026-02-30"`, "not a date"}, {"day", `"2200-01-01"`, "beyond the range"}, {"day", `"03/04/2026"`, "kafka_date_order"},
		{"ts", `1767225600123`, "fraction"}, {"ts", `9999999999`, "beyond the range"},
		{"list", `[1, null]`, "not Nullable"}, {"list", `[9223372036854775808]`, "beyond the range"},
		{"geo", `{"lat": 0.12345678901234567891}`, "cannot hold"},
	}
	for _, m := range misfits {
		was := good[m.column]
		good[m.column] = json.RawMessage(m.value)
		text, err := json.Marshal(good)
		Check(t, err)
		k.Produce(0, string(text))
		good[m.column] = was
	}
	k.Produce(0, message)
	awaitCommitted(t, e, len(misfits)+2)
	Run(t, e, "SYSTEM REPLAY DEAD LETTERS t_queue")
	WantResult(t, e, "SELECT count(), ts, n, x, day, zip, list, toString(geo) FROM t GROUP BY ALL",
		"2\t2026-01-01 00:00:00\t1\t0.5\t2026-01-02\t01234\t[1]\t"+`{"lat":1.5,"seen":"03\\/01\\/2026"}`)
	for i, m := range misfits {
		Contains(t, "the letter for "+m.value, Run(t, e, fmt.Sprint("SELECT error", ownLetter, " AND kafka_offset = ", i+1)),
			"column "+m.column+":", m.cause)
	}
}

func TestKafkaReplayKeepsALetterUntilItFitsTheTable(t *testing.T) {
	e, k := sampledTopic(t, `{"n": 1}`)
	k.MustRunKafkaAdd(e)
	k.Produce(0, `{"n": 12.5}`)
	awaitCommitted(t, e, 2)
	Run(t, e, "ALTER TABLE t_queue MODIFY COLUMN n Float64", "SYSTEM REPLAY DEAD LETTERS t_queue")
	k.Produce(0, `{"n": 13}`, `{"n": 14.5}`)
	awaitCommitted(t, e, 4)
	WantResult(t, e, AllNumbers, "[1,13]")
	WantResult(t, e, "SELECT countIf(error LIKE '%column n of t: %decimal places%')"+ownLetter, "2")
	Run(t, e, "ALTER TABLE t MODIFY COLUMN n Float64", "SYSTEM REPLAY DEAD LETTERS t_queue")
	WantResult(t, e, "SELECT ("+AllNumbers+"), count()"+ownLetter, "[1,12.5,13,14.5]\t0")
}

// consoleCall posts a form to the console's bridge, and returns the answer.
func consoleCall(t testing.TB, e testcluster.Endpoint, name string, form any) (answer map[string]any) {
	t.Helper()
	body, err := json.Marshal(form)
	Check(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+e.Addr+"/console/api/"+name, bytes.NewReader(body))
	Check(t, err)
	req.SetBasicAuth("default", "")
	resp, err := http.DefaultClient.Do(req)
	Check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	Check(t, err)
	if err := json.Unmarshal(text, &answer); err != nil {
		t.Fatalf("%s: %s", name, text)
	}
	return answer
}

func TestKafkaWizardKeepsValuesThroughEditsOfNamesAndTypes(t *testing.T) {
	e, k := sampledTopic(t, `{"a": "x", "b": "y", "ms": 7, "price": 0.29, "tag": "1"}`)
	form := map[string]any{"kafka": map[string]any{"brokers": []string{k.Brokers}}, "topic": k.TopicName, "database": e.Database, "table": "t"}
	draft := consoleCall(t, e, "sample", form)["draft"].(map[string]any)
	edits := map[any][2]string{
		"a": {"name", "b"}, "b": {"name", "c"}, "ms": {"stored", "UInt8"}, "price": {"stored", "Decimal(9, 2)"}, "tag": {"stored", "Int64"},
	}
	for _, c := range draft["columns"].([]any) {
		if column := c.(map[string]any); edits[column["name"]][0] != "" {
			edit := edits[column["name"]]
			column[edit[0]] = edit[1]
		}
	}
	draft["columns"] = append(draft["columns"].([]any), map[string]any{"name": "twice", "stored": "UInt8", "expression": "ms * 2"})
	form["draft"] = draft
	consoleCall(t, e, "pipeline", form)
	const pattern = `{"a": "x", "b": "y", "ms": %s, "price": %s, "tag": "2"}`
	k.Produce(0, fmt.Sprintf(pattern, "300", "1"), fmt.Sprintf(pattern, "1", "0.125"),
		fmt.Sprintf(pattern, "200", "1"), fmt.Sprintf(pattern, "8", "1"))
	awaitCommitted(t, e, 5)
	Run(t, e, "SYSTEM REPLAY DEAD LETTERS t_queue")
	WantResult(t, e, "SELECT b, c, ms, price, tag, twice FROM t ORDER BY ms", "x\ty\t7\t0.29\t1\t14\nx\ty\t8\t1\t2\t16")
	WantResult(t, e, "SELECT extract(error, 'column ms|column price|accurateCast')"+ownLetter+" ORDER BY kafka_offset",
		"column ms\ncolumn price\naccurateCast")
}

func TestKafkaTableIsStrictOnlyWhenItSaysSo(t *testing.T) {
	e, k := WithTopic(t, 1)
	k.Produce(0, `{"n": 257}`)
	k.Pipeline(e, "n UInt8", "JSONEachRow", "", "n")
	Eventually(t, Answers(e, AllNumbers, "[1]"))
	Run(t, e, "ALTER TABLE q MODIFY SETTING kafka_strict = 1")
	k.Produce(0, `{"n": 2}`, `{"n": 259}`, `{"n": 4}`)
	Eventually(t, Answers(e, "SELECT state, next_offset, error LIKE '%column n: %beyond the range%'"+ownStates, "paused\t2\t1"))
	Run(t, e, "ALTER TABLE q MODIFY SETTING kafka_skip_broken_messages = 1")
	Eventually(t, Answers(e, AllNumbers, "[1,2,4]"))
	WantRefusal(t, e, "ALTER TABLE q MODIFY SETTING kafka_format = 'TSV'", CodeNotImplemented, "kafka_strict")
	WantRefusal(t, e, "ALTER TABLE q MODIFY SETTING input_format_null_as_default = 1", CodeNotImplemented, "kafka_strict")
	WantRefusal(t, e, "ALTER TABLE q MODIFY SETTING kafka_date_order = 'ydm'", CodeBadArguments, "dmy")
}

const strictWithLetters = ", kafka_strict = 1, kafka_handle_error_mode = 'dead_letter_queue'"

func TestKafkaStrictTableFeedsAViewWithArrayJoin(t *testing.T) {
	e, k := WithTopic(t, 1)
	Run(t, e, fmt.Sprintf("CREATE TABLE q (n Array(UInt8)) ENGINE = Kafka('%s', '%s', '%[2]s', 'JSONEachRow') "+
		"SETTINGS kafka_flush_interval_ms = 20%s", k.Brokers, k.TopicName, strictWithLetters),
		"CREATE MATERIALIZED VIEW t ENGINE = MergeTree ORDER BY tuple() AS SELECT n FROM q ARRAY JOIN n")
	k.Produce(0, `{"n": [1, 2]}`)
	awaitCommitted(t, e, 1)
	WantResult(t, e, AllNumbers, "[1,2]")
}

func TestKafkaViewThatFailsForAnyMessageMakesNoLetters(t *testing.T) {
	e, k := WithTopic(t, 1)
	const target = "CREATE OR REPLACE TABLE t (n UInt8, state AggregateFunction(%s, UInt8)) ORDER BY n"
	Run(t, e, fmt.Sprintf("CREATE TABLE q (n UInt8) ENGINE = Kafka('%s', '%s', '%[2]s', 'JSONEachRow') "+
		"SETTINGS kafka_flush_interval_ms = 20%s", k.Brokers, k.TopicName, strictWithLetters), fmt.Sprintf(target, "max"),
		"CREATE MATERIALIZED VIEW v TO t AS SELECT n, maxState(n) AS state FROM q GROUP BY n", fmt.Sprintf(target, "sum"))
	k.Produce(0, `{"n": 1}`)
	Eventually(t, Answers(e, "SELECT state = 'paused' OR next_offset > 0"+ownStates, "1"))
	WantResult(t, e, "SELECT error"+ownLetter, "")
	WantResult(t, e, "SELECT state, error LIKE '%AggregateFunction%'"+ownStates, "paused\t1")
	Run(t, e, fmt.Sprintf(target, "max"))
	Eventually(t, Answers(e, AllNumbers, "[1]"))
}

func TestKafkaAddKeepsGapsAsTheyAre(t *testing.T) {
	messages := slices.Repeat([]string{`{"at": "2026-01-02 03:04:05", "n": 1, "s": "a", "list": [1], "geo": {"x": 1}}`}, 19)
	e, k := sampledTopic(t, append(messages, `{"n": null, "s": "gap"}`)...)
	k.MustRunKafkaAdd(e)
	k.Produce(0, `{"at": "2026-01-02 03:04:05"}`)
	awaitCommitted(t, e, 21)
	WantResult(t, e, "SELECT at = '2026-01-02 03:04:05', at > 0, n, s, list, geo FROM t WHERE n IS NULL ORDER BY s DESC",
		"0\t1\t\\N\tgap\t[]\t\\N\n1\t1\t\\N\t\t[]\t\\N")
}
