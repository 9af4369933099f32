package load

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	clean = `id,full_name,joined,amount
1,José Müller,2026-01-15,1234.5
2,Zoë,2026-03-04,
3,Bob,2025-12-31,-0.25
`
	cleanSchema = "id Int64; full_name String; joined Date; amount Nullable(Float64)"
	cleanRows   = `{"id":"1","full_name":"José Müller","joined":"2026-01-15","amount":"1234.5"}
{"id":"2","full_name":"Zoë","joined":"2026-03-04","amount":null}
{"id":"3","full_name":"Bob","joined":"2025-12-31","amount":"-0.25"}`
	cleanJSON = `{"id":1,"full_name":"Jos\u00e9 Müller","joined":"2026-01-15","amount":1234.5}
{"joined":"2026-03-04","id":2,"full_name":"Zoë"}
{"id":3,"full_name":"Bob","joined":"2025-12-31","amount":-0.25}
`
)

func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

func dated(a, b, c string) string { return edited("2026-01-15", a, "2026-03-04", b, "2025-12-31", c) }

func encoded(e encoding.Encoding, text string) string {
	out, err := e.NewEncoder().String(text)
	if err != nil {
		panic(err)
	}
	return out
}

func TestFilesAsPeopleSaveThemGiveTheCleanRows(t *testing.T) {
	for name, c := range map[string]struct{ file, flags, note string }{
		"clean":               {file: clean},
		"UTF-8 with a mark":   {file: byteOrderMark + clean},
		"UTF-16LE":            {file: encoded(utf16LE, byteOrderMark+edited(",", "\t", "\n", "\r\n"))},
		"UTF-16BE":            {file: encoded(utf16BE, byteOrderMark+clean)},
		"UTF-16 with no mark": {file: encoded(utf16LE, clean)},
		"UTF-32":              {file: encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean)},
		"Windows-1252":        {file: encoded(charmap.Windows1252, clean), note: "Windows-1252"},
		"Macintosh":           {file: encoded(charmap.Macintosh, clean), flags: "--encoding macintosh"},
		"CRLF":                {file: edited("\n", "\r\n")},
		"CR":                  {file: edited("\n", "\r")},
		"no last newline":     {file: strings.TrimSpace(clean)},
		"empty rows":          {file: "\n" + edited("\n2", "\n\n  \n,,,\n2") + ",,,\n\n"},
		"decimal commas":      {file: edited(",", ";", ".", ",")},
		"thousands points":    {file: edited(",", ";", "1234.5", "1.234,50", ".", ",")},
		"thousands commas":    {file: edited("1234.5", `"1,234.5"`)},
		"thousands spaces":    {file: edited(",", "\t", "1234.5", "1\u00a0234,5", ".", ","), note: "decimal marks"},
		"quoted commas":       {file: edited("1234.5", `"1234,5"`, "-0.25", `"-0,25"`), note: "decimal marks"},
		"brackets":            {file: edited("-0.25", "(0.25)")},
		"typographic minus":   {file: edited("-0.25", "−0.25")},
		"bars":                {file: edited(",", "|")},
		"another delimiter":   {file: edited(",", "~"), flags: "--delimiter ~"},
		"Excel's sep line":    {file: "sep=;\n" + edited(",", ";")},
		"spaces":              {file: edited(",", " , ")},
		"all in quotes":       {file: `"` + strings.TrimSuffix(edited(",", `", "`, "\n", "\"\n\""), `"`)},
		"last delimiter":      {file: edited("\n", ",\n")},
		"that in rows only":   {file: edited("amount\n", "amount\n", "\n", ",\n")},
		"that in the header":  {file: edited("amount\n", "amount,\n")},
		"title":               {file: "Members, by date\n\n" + clean, note: "line 3"},
		"padded title":        {file: "Members,,,\n" + clean, note: "line 2"},
		"export details":      {file: "Exported,2026-01-05\nBy,Ann\n\n" + clean, note: "line 4"},
		"title with a quote":  {file: "\"Members\n" + clean, flags: "--header 2"},
		"headings":            {file: edited("id,full_name,joined", " ID ,Full  Name,JOINED")},
		"joined files":        {file: edited("\n3", "\nid,full_name,joined,amount\n3"), note: "repeated the header"},
		"footer":              {file: clean + "Total,,,1234.25\n(3 rows)\n", flags: "--footer 2"},
		"totals":              {file: clean + "Total,,,1234.25\n", note: "line 5, which holds the sums"},
		"totals and remarks":  {file: clean + "\nSum:,,,1234.25\n\nSource: our own, as of May\n# 3 members\n", note: `2 lines below the table, from "Source: our own" on line 8`},
		"remarks set apart":   {file: clean + ",,,\nAs of May,,,\nAll rights reserved,,,\n", note: "2 lines below the table"},
		"count of rows":       {file: clean + "(3 rows)\n", note: "1 line below the table"},
		"units":               {file: edited("amount\n", "amount\n,,-,[EUR]\n"), note: "line 2, which holds units"},
		"dashes":              {file: edited("amount\n", "amount\n--,--,--,--\n"), note: "--skip 0"},
		"descriptions":        {file: edited("amount\n", "amount\nKey,Name,First day,Fees paid\n"), flags: "--skip 1"},
		"code fence":          {file: "```csv\n" + clean + "```\n", note: "below the table"},
		"currency":            {file: edited("1234.5", `"$1,234.50"`, "-0.25", "-$0.25"), note: "line 2, column amount: the sign $ is dropped"},
		"currency behind":     {file: edited(",", ";", "1234.5", "1.234,50 €", "-0.25", "-0,25\u00a0€"), note: "the sign €"},
		"a unit":              {file: edited("1234.5", "1234.5 kg", "-0.25", "-0.25kg"), flags: "--unit kg"},
		"full-width digits":   {file: edited("1234.5", "１２３４．５", "-0.25", "－０．２５")},
		"serial dates":        {file: dated("46037", "46085", "46022"), flags: "--serial-dates Joined"},
		"JSON with comments":  {file: "```json\n// Members\n" + cleanJSON + "```", note: "3 lines of comments"},
		"NA":                  {file: edited(",\n", ",NA\n")},
		"backslash N":         {file: edited(",\n", ",\\N\n")},
		"a NULL of its own":   {file: edited(",\n", ",-999\n"), flags: "--null -999"},
		"day first":           {file: dated("15/01/2026", "04/03/2026", "31/12/2025")},
		"month first":         {file: dated("1/15/2026", "3/4/2026", "12/31/2025")},
		"dots":                {file: dated("15.01.2026", "4.3.2026", "31.12.2025")},
		"year first":          {file: dated("2026/01/15", "2026/3/4", "2025.12.31")},
		"names of months":     {file: dated("15 Jan 2026", `"March 4th, 2026"`, "31-DEC-2025")},
		"short years":         {file: dated("1/15/26", "3/4/26", "12/31/25"), flags: "--date-order mdy"},
		"JSON Lines":          {file: cleanJSON},
		"JSON in UTF-16":      {file: encoded(utf16LE, byteOrderMark+cleanJSON)},
		"JSON array":          {file: "[\r\n" + strings.NewReplacer("}\n{", "},\r\n{", ",", ",\n  ", ":", " : ").Replace(cleanJSON) + "]"},
	} {
		t.Run(name, func(t *testing.T) {
			r := trial{flags: c.flags}.load(t, c.file)
			r.wantRows(t, cleanRows)
			if r.schema() != cleanSchema || c.note == "" && r.notes != "" {
				t.Errorf("schema %q, notes %q", r.schema(), r.notes)
			}
			wantWords(t, r.notes, c.note)
			trial{flags: c.flags, table: cleanSchema, stdin: c.file}.loadFiles(t.Context(), t, "-").wantRows(t, cleanRows)
		})
	}
}

func TestWhatIsAmbiguousNamesTheFlagThatSettlesIt(t *testing.T) {
	for name, c := range map[string]struct{ file, place, flags, rows string }{
		"date":               {"d\n2026-01-01\n03/04/2026\n", "line 3, column d", "--date-order dmy", `{"d":"2026-01-01"}` + "\n" + `{"d":"2026-04-03"}`},
		"short year":         {"d\n13/04/69\n", "line 2, column d", "--date-order dmy", `{"d":"1969-04-13"}`},
		"comma":              {"k,n\nx,\"1,234\"\n", "line 2, column n", "--decimal point", `{"k":"x","n":"1234"}`},
		"point":              {"k;n\nx;1.234\n", "line 2, column n", "--decimal comma", `{"k":"x","n":"1234"}`},
		"no header":          {"x,1\n", "line 1, column 2", "--header 0", `{"c1":"x","c2":"1"}`},
		"escapes":            {"k\tp\nx\ta\\tb\n", "line 2, column p", "--format tsv", `{"k":"x","p":"a\u0009b"}`},
		"paths":              {"k\tp\nx\tC:\\new\n", "line 2, column p", "--format csv", `{"k":"x","p":"C:\\new"}`},
		"quotes":             {"k\tp\nx\t\"Hi\" there\n", "line 2, column 2", "--format tsv", `{"k":"x","p":"\"Hi\" there"}`},
		"totals":             {"k,n\nx,1\ny,2\nTotal,4\n", "line 4, column k", "--footer 1", `{"k":"x","n":"1"}` + "\n" + `{"k":"y","n":"2"}`},
		"remarks":            {"k,m,n\nx,1,2\nOur own data,,\nAs of May,,\n", "line 4", "--footer 2", `{"k":"x","m":"1","n":"2"}`},
		"sep and no header":  {"sep=;\nx;1\n", "line 2, column 2", "--header 0", `{"c1":"x","c2":"1"}`},
		"two headers":        {"Who,What\nk,n\nx,1\ny,2\n", "line 2, column What", "--header 2", `{"k":"x","n":"1"}` + "\n" + `{"k":"y","n":"2"}`},
		"words above values": {"k,n\nw,unknown\nx,1\ny,2\n", "line 2, column n", "--skip 0", `{"k":"w","n":"unknown"}` + "\n" + `{"k":"x","n":"1"}` + "\n" + `{"k":"y","n":"2"}`},
		"serial date":        {"Due Date\n46085.75\n", "line 2, column Due Date", "--serial-dates due_date", `{"due_date":"2026-03-04 18:00:00"}`},
		"no serial date":     {"date\n46085\n", "line 2, column date", "--serial-dates none", `{"date":"46085"}`},
		"Cyrillic text":      {encoded(charmap.Windows1251, "k\nМосква\n"), "line 2", "--encoding cp1251", `{"k":"Москва"}`},
	} {
		t.Run(name, func(t *testing.T) {
			trial{}.load(t, c.file).wantRefusal(t, "a, "+c.place, strings.Fields(c.flags)[0])
			trial{flags: c.flags}.load(t, c.file).wantRows(t, c.rows)
		})
	}
}

func TestRowsThatOnlyResembleTotalsAreLoaded(t *testing.T) {
	const rows = `{"k":"x","n":"1"}` + "\n" + `{"k":"y","n":"2"}` + "\n" + `{"k":"z","n":"4"}`
	trial{}.load(t, "k,n\nx,1\ny,2\nz,4\n,7\n").wantRows(t, rows)
	trial{}.load(t, "k,n\nx,1\ny,2\nz,4\n,8\n").wantRows(t, rows+"\n"+`{"k":"","n":"8"}`)
	trial{}.load(t, "k,n\nx,1\ny,2\nz,4\nw,7\n").wantRows(t, rows+"\n"+`{"k":"w","n":"7"}`)
	trial{flags: "--footer 0"}.load(t, "k,n\nx,1\ny,2\nz,4\nTotal,7\n").wantRows(t, rows+"\n"+`{"k":"Total","n":"7"}`)
	trial{}.load(t, "k,n\nx,1\nTotal,7\n(2 rows)\n").wantRefusal(t, "--footer 2 leaves it out")
	r := trial{}.load(t, "k,n\nx,1\nSubtotal,1\ny,2\nSubtotal,2\n")
	wantWords(t, r.notes, `line 3, column k: "Subtotal" may mark totals`)
	wantWords(t, r.out, "Loaded 4 rows")
}

func TestEvidenceComesFromTheWholeOfOneFile(t *testing.T) {
	const rows = 3 * sampleBytes / 2 / 100
	long := "d;n;k\n" + strings.Repeat("03/04/2026;1.234;"+strings.Repeat("x", 82)+"\n", rows) + "03/14/2026;0,5;\xe9\n"
	r := trial{}.load(t, long)
	if r.err != nil || strings.Count(r.rows, `{"d":"2026-03-04","n":"1234"`) != rows || !strings.HasSuffix(r.rows, `"é"}`+"\n") {
		t.Errorf("the last line did not decide: %v, %.100s", r.err, r.rows)
	}
	trial{}.load(t, "a;b;m;n\n03/04/2026;13/04/2026;1.234;2,5\n").wantRows(t, `{"a":"2026-04-03","b":"2026-04-13","m":"1234","n":"2.5"}`)
	trial{}.load(t, "d\n13/04/2026\n", "d\n03/04/2026\n").wantRefusal(t, "b, line 2", "--date-order")
	trial{}.load(t, "a,b,c\n03/04/2026,13/04/2026,04/13/2026\n").wantRefusal(t, "column a", "--date-order")
	trial{}.load(t, "n,list\n1.5,\"1,2\"\n").wantRows(t, `{"n":"1.5","list":"1,2"}`)
	trial{}.load(t, "n,list\n1.234,\"1,2\"\n").wantRefusal(t, "column n", "--decimal")
}

func TestDamagedFilesAreRefusedWithTheirPlace(t *testing.T) {
	for name, c := range map[string][]string{
		"empty":              {"", "empty"},
		"blank":              {byteOrderMark + " \r\n", "empty"},
		"header alone":       {"a,b\n", "no rows"},
		"binary":             {"\x7fELF\x02\x01\x01\x00\x00", "not CSV"},
		"short row":          {"a,b,c\nx,\"two\nlines\",1\nx,y\nx,y,3\n", "line 4, column c"},
		"long row":           {"a,b\nx,y\nx,y,z\nx,y\n", "line 3, column 3"},
		"shifted row":        {"a,b,c\nx,y,\nx,Doe, Jane,\nx,y,\n", "line 3, column 4"},
		"names with ,":       {"name\nDoe, Jane\nRoe, Rick\n", "line 2, column 2"},
		"cut last row":       {"a,b,c\nNew York,1,2\nNew Yo", "line 3, column b"},
		"remark among rows":  {"a,b,c\nx,1,2\n# more\ny,1,2\n", "line 3, column b"},
		"fence never opened": {"a,b\nx,1\n```\n", "line 3, column b"},
		"word for a number":  {"{\"a\":NaN,\n\"b\":NaNa}", "line 2", "not valid JSON"},
		"open quote":         {"a,b\r\nx,y\r\nx,\"y\r\nx,y\r\n", "line 3, column 2", "never closed"},
		"two encodings":      {"a\né\n\xe9\n", "line 3", "--encoding"},
		"bad UTF-8":          {byteOrderMark + "a\nx\n\xe9\n", "line 3, column a", "--encoding"},
		"cut UTF-16":         {encoded(utf16LE, byteOrderMark+"a\nxy")[:9], "line 2, column a"},
		"cut array":          {"[{\"a\":1},\n{\"a\":2},\n", "line 3", "cut short"},
		"cut object":         {"{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", "line 2", "not valid JSON"},
		"no object":          {"{\"a\":1}\n7\n", "line 2", "JSON object"},
		"key twice":          {`{"a":1,"a":2}`, "line 1, column a", "twice"},
		"cut Parquet":        {"PAR1\x15\x00\x15\x10", "cut short"},
		"old spreadsheet":    {"\xd0\xcf\x11\xe0\xa1", "save it as CSV"},
	} {
		t.Run(name, func(t *testing.T) { trial{}.load(t, c[0]).wantRefusal(t, c[1:]...) })
	}
}

func TestHeadersBecomeNames(t *testing.T) {
	for file, want := range map[string]string{
		",a,A\n0,x,y\n":                    "c1 Int64; a String; a_2 String",
		"land,2024,2025,2026\nx,1,2,3\n":   "land String; 2024 Int64; 2025 Int64; 2026 Int64",
		"PAR1,b\n1,2\n":                    "par1 Int64; b Int64",
		"[id],b\n1,2\n":                    "[id] Int64; b Int64",
		"a,b,,,,\nx,y,,,,\nx,y,z,z,z,z\n":  "a String; b String; c3 String; c4 String; c5 String; c6 String",
		`{"userId":1,"userid":2,"a b":3}`:  "userId Int64; userid Int64; a b Int64",
		"Cafe\u0301 Name\nx\n":             "café_name String",
		"a,b,c,d\nx,,,\n\nw,x,y,z\nx,,,\n": "a String; b String; c String; d String",
	} {
		if r := (trial{}).load(t, file); r.err != nil || r.schema() != want {
			t.Errorf("%q: got %q, %v; want %q", file, r.schema(), r.err, want)
		}
	}
	wantWords(t, trial{}.load(t, "a`) x,b\n1,2\n").statements[0], "`a\\`)_x` Int64")
}

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gz":  func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"zst": func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	"xz":  func(w io.Writer) io.WriteCloser { z, _ := xz.NewWriter(w); return z },
	"lz4": func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
	"br":  func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
	"zip": func(w io.Writer) io.WriteCloser {
		archive := zip.NewWriter(w)
		member, _ := archive.Create("data.csv")
		return struct {
			io.Writer
			io.Closer
		}{member, archive}
	},
}

func compressed(t *testing.T, kind, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := compressors[kind](&out)
	if _, err := io.WriteString(w, text); err != nil || w.Close() != nil {
		t.Fatal("cannot compress with", kind, err)
	}
	return out.String()
}

func TestCompressedFilesLoadWholeOrNotAtAll(t *testing.T) {
	load := func(t *testing.T, kind, content string) result {
		file := t.TempDir() + "/data." + kind
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return trial{table: cleanSchema}.loadFiles(t.Context(), t, file)
	}
	header, rest, _ := strings.Cut(clean, "2,Z")
	for kind := range compressors {
		t.Run(kind, func(t *testing.T) {
			whole := compressed(t, kind, clean)
			load(t, kind, whole).wantRows(t, cleanRows)
			for _, cut := range []int{1, 4, 8, 20, len(whole) / 2, len(whole) - 3} {
				load(t, kind, whole[:len(whole)-cut]).wantRefusal(t, "data."+kind)
			}
			for size := 6; size < len(whole); size++ { // The longest magic number has 6 bytes.
				r, err := decompress(strings.NewReader(whole), int64(size), "data."+kind, Limits{})
				if err == nil {
					_, err = io.Copy(io.Discard, r)
				}
				if err == nil {
					t.Errorf("the first %d bytes pass for a whole file", size)
				}
			}
			if kind != "br" && kind != "zip" {
				load(t, kind, compressed(t, kind, header)+compressed(t, kind, "2,Z"+rest)).wantRows(t, cleanRows)
			}
		})
	}
}

func TestAnyTextSurvivesCSVAndJSON(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("TIDEHOUSE_SEED"), 10, 32)
	if err != nil {
		seed = uint64(rand.Uint32())
	}
	t.Logf("TIDEHOUSE_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	pieces := []string{",", ";", "\t", "|", `"`, "'", "\n", "\r\n", `\`, " ", "é", "😀", "{", "]", ":", "NA", "1", "\x00"}
	for _, delimiter := range ",;\t|" {
		var asCSV, asJSON bytes.Buffer
		w := csv.NewWriter(&asCSV)
		w.Comma = delimiter
		_ = w.Write([]string{"a", "b"})
		var want []map[string]string
		for range 300 {
			texts := []string{"x", "y"}
			for range random.IntN(8) {
				texts[random.IntN(2)] += pieces[random.IntN(len(pieces))]
			}
			want = append(want, map[string]string{"a": texts[0] + ".", "b": texts[1] + "."})
			_ = w.Write([]string{texts[0] + ".", texts[1] + "."})
			_ = json.NewEncoder(&asJSON).Encode(want[len(want)-1])
		}
		w.Flush()
		for _, file := range []string{asCSV.String(), asJSON.String()} {
			r := trial{}.load(t, file)
			var got []map[string]string
			err := json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(r.rows), "\n", ",")+"]"), &got)
			if r.err != nil || err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("delimiter %q: errors %v and %v; the rows differ for %.300q", delimiter, r.err, err, file)
			}
		}
	}
}
