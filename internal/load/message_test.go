package load

import (
	"strings"
	"testing"
)

func TestMessageValuesFitOrAreRefused(t *testing.T) {
	for _, c := range []struct{ typ, value, want string }{
		{"Int64", `12`, `"12"`},
		{"Int64", `12.5`, "more decimal places"},
		{"Int64", `9223372036854775808`, "beyond the range"},
		{"UInt8", `-1`, "beyond the range"},
		{"Int64", `null`, "is not Nullable"},
		{"Int64", `"007"`, "spelled like a code"},
		{"Int64", `"many"`, "is not a number"},
		{"Nullable(Int64)", `null`, `null`},
		{"Float64", `0.30000000000000004`, `"0.30000000000000004"`},
		{"Float64", `9007199254740993`, "more digits than Float64 keeps"},
		{"Decimal(9, 2)", `0.125`, "more decimal places"},
		{"Date", `"2026-02-30"`, "is not a date"},
		{"Date", `"2200-01-01"`, "beyond the range"},
		{"Date", `"2026-01-01 10:00:00"`, "time of day"},
		{"Date", `"03/04/2026"`, "say which with kafka_date_order = 'dmy' or 'mdy'"},
		{"DateTime", `1767225600123`, "finer fraction"},
		{"DateTime('Europe/Berlin')", `"2026-03-29 02:30:00"`, "clocks skip it"},
		{"Array(Int64)", `[1, null]`, "is not Nullable"},
		{"Array(Array(Float64))", `[[0.12345678901234567891]]`, "more digits"},
		{"Map(String, UInt8)", `{"a": 256}`, "beyond the range"},
		{"Tuple(a Int64, b Int64)", `{"a": 1}`, `lacks the key "b"`},
		{"Tuple(a Int64, b Nullable(Int64))", `{"a": 1}`, `{"a":"1"}`},
		{"JSON", `{"a": 123456789012345678901234567890}`, "cannot hold exactly"},
	} {
		e := NewMessageEncoder(MessageFormat{}, "", []MessageColumn{{Name: "v", Type: c.typ}})
		out, _, err := e.Append(nil, []byte(`{"v": `+c.value+`}`))
		switch {
		case err == nil && string(out) != `{"v":`+c.want+"}\n":
			t.Errorf("%s in %s became %s, want %s", c.value, c.typ, out, c.want)
		case err != nil && (!strings.HasPrefix(err.Error(), "column v: ") ||
			!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "--")):
			t.Errorf("%s in %s: %v; want the column, %q and no flag", c.value, c.typ, err, c.want)
		}
	}
}

func TestMessageValuesMustSurviveTheCastToTheirCopies(t *testing.T) {
	for _, c := range []struct{ from, to, value, refusal string }{
		{"Float64", "Int64", `13`, ""},
		{"Float64", "Int64", `12.5`, "more decimal places"},
		{"Float32", "Int64", `16777217`, "beyond the range"},
		{"Int64", "UInt8", `256`, "beyond the range"},
		{"Int64", "Float64", `9007199254740993`, "more digits"},
		{"Nullable(Int64)", "Int64", `null`, "is not Nullable"},
		{"String", "LowCardinality(String)", `"a"`, ""},
		{"String", "Date", `"03/01/2026"`, "give both columns one type"},
		{"Float64", "Decimal(9, 2)", `0.29`, "give both columns one type"},
		{"DateTime64(3)", "DateTime", `"2026-01-01 00:00:00.5"`, "finer fraction"},
		{"Array(Int64)", "Array(UInt8)", `[1, 300]`, "beyond the range"},
	} {
		copies := []Copy{{Name: "w of t", Type: c.to}}
		e := NewMessageEncoder(MessageFormat{}, "", []MessageColumn{{Name: "v", Type: c.from, Copies: copies}})
		_, _, err := e.Append(nil, []byte(`{"v": `+c.value+`}`))
		if (err == nil) != (c.refusal == "") ||
			err != nil && (!strings.Contains(err.Error(), c.refusal) || !strings.Contains(err.Error(), "w of t")) {
			t.Errorf("%s from %s to %s: got %v, want %q", c.value, c.from, c.to, err, c.refusal)
		}
	}
}

func TestAMessageIsTakenWholeOrNotAtAll(t *testing.T) {
	columns := []MessageColumn{{Name: "n", Type: "Int64"}, {Name: "s", Type: "String"}}
	for _, c := range []struct {
		delimiter byte
		message   string
		rows      int
		refusal   string
	}{
		{0, `{"s": "}", "n": 1, "other": 2}`, 1, ""},
		{0, `[{"n": 1}, {"n": 2}]`, 2, ""},
		{0, "{\"n\": 1}\n{\"n\": 2.5}", 0, "column n"},
		{0, `{"n": 1, "S": "a"}`, 0, `column s: the row lacks this key, and has "S"`},
		{0, `{"s": "a"}`, 0, "column n: a missing key"},
		{0, `{"n": 1, "n": 2}`, 0, "twice"},
		{0, `{"n": 1}{"n": `, 0, "not valid JSON"},
		{0, `{` + strings.Repeat(`"k": 1, `, mostColumns) + `"n": 1}`, 0, "more than 10000 keys"},
		{0, `{`, 0, "not valid JSON"},
		{0, `[1]`, 0, "must be a JSON object"},
		{0, "{\"n\": 1, \"s\": \"\xff\"}", 0, "UTF-8"},
		{',', "1,\"a\nb\"\r\n\r\n2,", 2, ""},
		{',', "1,a\n2,b,c", 0, "3 fields"},
		{',', ",a", 0, "column n"},
		{',', `1,"a`, 0, "never closed"},
	} {
		e := NewMessageEncoder(MessageFormat{Delimiter: c.delimiter}, "", columns)
		out, rows, err := e.Append([]byte("earlier\n"), []byte(c.message))
		if rows != c.rows || strings.Count(string(out), "\n") != 1+rows ||
			(err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%q: got %d rows in %q and %v, want %d and %q", c.message, rows, out, err, c.rows, c.refusal)
		}
	}
}

func TestKeysThatAMessageLacksAreNotSpelledOut(t *testing.T) {
	columns := []MessageColumn{{Name: "a", Type: "Nullable(Int64)"}, {Name: "b", Type: "Int64"}, {Name: "c", Type: "String"}}
	if out, _, err := NewMessageEncoder(MessageFormat{}, "", columns).Append(nil, []byte(`{"b": 1}`)); string(out) != `{"b":"1"}`+"\n" {
		t.Errorf("got %q and %v", out, err)
	}
}

func BenchmarkMessageEncoder(b *testing.B) {
	message := []byte(`{"at": "2026-01-02T03:04:05Z", "user": 1234567, "page": "/docs/kafka", "country": "NZ", "ms": 12.75, "ok": true}`)
	schema, err := InferMessages(MessageFormat{}, [][]byte{message})
	if err != nil {
		b.Fatal(err)
	}
	e := NewMessageEncoder(schema.Format, "", schema.Columns)
	b.SetBytes(int64(len(message)))
	for out := []byte(nil); b.Loop(); {
		if out, _, err = e.Append(out[:0], message); err != nil {
			b.Fatal(err)
		}
	}
}
