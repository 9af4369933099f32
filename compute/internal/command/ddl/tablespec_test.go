package ddl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// specOf reads what follows "CREATE TABLE c".
func specOf(sc scope.Scope, format uint32) (*tableSpec, error) {
	cur := sc.Cursor()
	cur.Accept("CREATE", "TABLE", "c")
	return readTableSpec(sc, cur, format)
}

func describeSettings(settings []*storev1.Setting) (text string) {
	for _, s := range settings {
		text += " +" + s.Name + "=" + s.Value
	}
	return text
}

// describeSpec returns the text for the engine, and then what was taken out of it.
func describeSpec(format uint32) func(scope.Scope) (string, error) {
	return func(sc scope.Scope) (string, error) {
		spec, err := specOf(sc, format)
		if err != nil {
			return "", err
		}
		text := spec.sql("LIKE") + describeSettings(spec.own)
		for _, more := range []string{spec.fill, spec.declaredEngine} {
			if more != "" {
				text += " | " + more
			}
		}
		if spec.kafka != nil {
			text += fmt.Sprint(" ", spec.kafka.Settings)
		}
		return text, nil
	}
}

func TestTableSpecIsMadeFitForOneEngine(t *testing.T) {
	const c, columns = "CREATE TABLE c ", "CREATE TABLE c (n UInt8) ENGINE = "
	commandtest.Run(t, catalog(), describeSpec(seal.Newest), cases{
		{SQL: columns + "Log", Want: "(n UInt8) ENGINE = Log"},
		{SQL: columns + "MySQL('x')", Refusal: "Table engine MySQL"},
		{
			SQL:  columns + "ReplicatedReplacingMergeTree('/p', 'r', n) ORDER BY n",
			Want: "(n UInt8) ENGINE = ReplacingMergeTree(n ) ORDER BY n +replicated_deduplication=1",
		},
		{
			SQL:  columns + "SharedMergeTree ORDER BY n SETTINGS replicated_deduplication = false",
			Want: "(n UInt8) ENGINE = MergeTree ORDER BY n +replicated_deduplication=0 +replicated_deduplication=1",
		},
		{SQL: columns + "ReplicatedMergeTree('/p') ORDER BY n", Refusal: "both strings, or neither"},
		{
			SQL:  columns + "MergeTree ORDER BY n SETTINGS buckets = 4, index_granularity = 8, storage_policy = 's3', bucket_by = 'n'",
			Want: "(n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS index_granularity = 8 +buckets=4 +bucket_by='n'",
		},
		{SQL: columns + "MergeTree ORDER BY n SETTINGS buckets = 0", Refusal: "buckets"},
		{SQL: columns + "MergeTree ORDER BY n SETTINGS table_readonly = 1", Refusal: "Table setting table_readonly"},
		{SQL: columns + "MergeTree ORDER BY n SETTINGS replicated_deduplication = 2", Refusal: "must be 0 or 1"},
		{SQL: c + "ENGINE = Log AS SELECT 1 COMMENT 'x'", Want: "ENGINE = Log EMPTY AS SELECT 1 COMMENT 'x' | SELECT 1"},
		{SQL: c + "ENGINE = Log EMPTY AS SELECT 1", Want: "ENGINE = Log EMPTY AS SELECT 1"},
		{SQL: c + "AS other.big ENGINE = Log", Want: "AS LIKE ENGINE = Log"},
		{SQL: c + "AS numbers(1)", Refusal: "a table function"},
		{SQL: c + "(n UInt8) CLONE AS a", Refusal: "a definition of its own"},
		{SQL: c + "AS a PARALLEL WITH DROP TABLE b", Refusal: "PARALLEL WITH"},
		{
			SQL:  columns + "Distributed(x, currentDatabase(), a, rand()) SETTINGS fsync_after_insert = 1",
			Want: "(n UInt8) ENGINE = Null | Distributed('x', 'default', 'a', rand())",
		},
		{SQL: c + "ENGINE = Merge(other, '^b')", Want: "AS LIKE ENGINE = Null | Merge('other', '^b')"},
		{SQL: columns + "Merge(system, 'one')", Refusal: "over a system table"},
		{
			SQL:  columns + "Kafka('b:1', 't') SETTINGS kafka_format = 'CSV'",
			Want: "(n UInt8) ENGINE = Null | Kafka map[kafka_broker_list:b:1 kafka_format:CSV kafka_topic_list:t]",
		},
		{SQL: columns + "Kafka(collection)", Refusal: "A named collection"},
	})
	commandtest.Run(t, catalog(), describeSpec(1), cases{
		{SQL: columns + "ReplicatedMergeTree ORDER BY n", Want: "(n UInt8) ENGINE = MergeTree ORDER BY n"},
	})
}

func TestOldMergeTreeArgumentsBecomeClauses(t *testing.T) {
	for arguments, want := range map[string]string{
		"d;k;8192":     "[] PARTITION BY toYYYYMM(d) ORDER BY k SETTINGS index_granularity = 8192 ",
		"d;s;k;8192;v": "[v] PARTITION BY toYYYYMM(d) ORDER BY k SAMPLE BY s SETTINGS index_granularity = 8192 ",
		"v":            "[v] ",
	} {
		rest, clauses := modernize(strings.Split(arguments, ";"))
		if got := fmt.Sprint(rest) + " " + clauses; got != want {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}

func TestCreateAsCopiesOnlyWhatTheUserMayUse(t *testing.T) {
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		spec, err := specOf(sc, seal.Newest)
		if err != nil {
			return "", err
		}
		def := &storev1.Table{Schema: &storev1.Schema{}}
		like, own, err := planLike(sc, def, spec)
		return like.GetSchema().GetElements() + describeSettings(own) + " " + def.Target.GetName(), err
	}, cases{
		{SQL: "CREATE TABLE c AS replicated", Want: "n UInt64 +replicated_deduplication=1"},
		{SQL: "CREATE TABLE c AS replicated ENGINE = Log", Want: "n UInt64"},
		{SQL: "CREATE TABLE c AS dist", Want: "n UInt64 a"},
		{SQL: "CREATE TABLE c AS dist", As: as(grants{"default.dist": auth.Select}), Refusal: "default.a"},
		{SQL: "CREATE TABLE c AS merged", As: as(grants{"default.merged": auth.Select}), Refusal: denied},
		{SQL: "CREATE TABLE c AS a", As: as(nil), Refusal: denied},
		{SQL: "CREATE TABLE c AS nothing", Refusal: "doesn't exist"},
		{SQL: "CREATE TABLE c AS v", Refusal: "it is a View"},
		{SQL: "CREATE TABLE c AS v ENGINE = Log", Want: "n UInt64"},
		{SQL: "CREATE TABLE c AS queue", Refusal: "without an ENGINE"},
		{SQL: "CREATE TABLE c AS lake", Refusal: "without an ENGINE"},
	})
}

func TestAnIcebergTableIsOnlyNamed(t *testing.T) {
	const iceberg = "CREATE TABLE c ENGINE = IcebergS3('http://127.0.0.1/b/t')"
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		spec, err := specOf(sc, seal.Newest)
		if err != nil {
			return "", err
		}
		return spec.lake.Settings[resolve.LakeURL], checkIcebergSpec(sc.Caller, spec)
	}, cases{
		{SQL: iceberg, Want: "http://127.0.0.1/b/t"},
		{SQL: iceberg, As: as(grants{"default": auth.CreateTable}), Refusal: "S3"},
		{SQL: iceberg + " PARTITION BY n", Refusal: "Creating a table in Iceberg"},
		{SQL: iceberg + " AS SELECT 1", Refusal: "AS, or the setting"},
	})
}
