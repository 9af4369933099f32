package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDefinitionLosesOnlyWhatIsLocal(t *testing.T) {
	for sql, want := range map[string]string{
		"ATTACH TABLE _ UUID 'u'\n(`ttl` Date)\nENGINE = ReplicatedMergeTree('/p', 'r')\nORDER BY ttl\nTTL ttl + 1\nSETTINGS storage_policy = 'p', a = 1\nCOMMENT 'AS'\n": "(`ttl` Date) ENGINE = ReplicatedMergeTree('/p', 'r') ORDER BY ttl TTL ttl + 1 SETTINGS a = 1 COMMENT 'AS'",
		"CREATE MATERIALIZED VIEW d.v (`k` Int8) ENGINE = SummingMergeTree ORDER BY k SETTINGS buckets = 2 DEFINER = u SQL SECURITY DEFINER AS SELECT 1":                  "(`k` Int8) ENGINE = SummingMergeTree ORDER BY k",
		"CREATE MATERIALIZED VIEW d.v TO d.t (`k` Int8) AS SELECT 1":                  "",
		"CREATE TABLE t (k DEFAULT encrypt('m', 'x', '[HIDDEN]')) ENGINE = MergeTree": "",
		"CREATE TABLE t (k) ENGINE = MergeTree ORDER BY HMAC('m', k, '[HIDDEN]')":     "",
		"CREATE TABLE t (`k` Int8) ENGINE = Memory":                                   "",
		"CREATE TABLE t (k Int8) ENGINE = MergeTree ORDER BY k; DROP x":               "",
	} {
		def, err := parseDefinition(sql)
		if got := def.stock().create("t"); (err != nil) != (want == "") || err == nil && got != "CREATE TABLE t "+want {
			t.Errorf("%s: got %s, %v", sql, got, err)
		}
	}
}

func TestExportedTableGoesOnDroppingRepeats(t *testing.T) {
	for given, want := range map[string]string{
		"replicated_deduplication = 1":                                      "non_replicated_deduplication_window = 10000",
		"replicated_deduplication = 1, replicated_deduplication_window = 5": "replicated_deduplication_window = 5, non_replicated_deduplication_window = 5",
		"replicated_deduplication = 0, buckets = 2":                         "",
	} {
		def, err := parseDefinition("CREATE TABLE t (k Int8) ENGINE = MergeTree ORDER BY k SETTINGS " + given)
		if got := strings.Join(def.exported().settings, ", "); err != nil || got != want {
			t.Errorf("%s: got %s, %v", given, got, err)
		}
	}
}

func TestStoredTypeIgnoresWhatNeedsNoRewrite(t *testing.T) {
	for pair, same := range map[[2]string]bool{
		{"Array(Enum8('a' = 1))", "Array(Enum8('a' = 1, ')' = 2))"}:                        true,
		{"Tuple(DateTime, DateTime64(3))", "Tuple(DateTime('UTC'), DateTime64(3, 'UTC'))"}: true,
		{"AggregateFunction(sumMap, Int8)", "AggregateFunction(1, sumMap, Int8)"}:          true,
		{"DateTime64(3)", "DateTime64(6)"}:                                                 false,
		{"UInt64", "UInt8"}:                                                                false,
	} {
		if (storedType(pair[0]) == storedType(pair[1])) != same {
			t.Errorf("%q: want %v", pair, same)
		}
	}
}

func TestReadSourceTakesThePartsThatAServerWould(t *testing.T) {
	for entries, want := range map[string]string{
		"a_10_10_0 a_9_9_0 b_1_1_0 detached tmp_merge_a_9_10_1 delete_tmp_a_1_1_0": "a_9_9_0 a_10_10_0 b_1_1_0",
		"a_1_1_0 a_2_2_0 a_1_2_1 a_1_2_1_3 a_4_4_0 mutation_3.txt":                 "a_1_2_1_3 a_4_4_0",
		"a_1_1_0 empty:a_1_1_1 a_2_2_0":                                            "a_2_2_0",
		"a_0_0_0_5 b_0_0_0_1":                                                      "a_0_0_0_5 b_0_0_0_1",
		"a_1_1_0 mutation_2.txt":                                                   "mutation 2 has not been applied",
		"a_1_1_0_3 a_2_2_0":                                                        "mutation 3 has not been applied",
		"empty:a_1_1_0_3 a_2_2_0":                                                  "mutation 3 has not been applied",
		"a_1_2_1 a_2_3_1":                                                          "overlap",
		"a_1_1_0 patch-f-a_2_2_0_1":                                                "lightweight update",
		"store":                                                                    "is not a part",
		"detached":                                                                 "has no parts",
	} {
		dir := t.TempDir()
		for entry := range strings.FieldsSeq(entries) {
			name, empty := strings.CutPrefix(entry, "empty:")
			files := map[string]string{name + "/count.txt": map[bool]string{true: "0", false: "1"}[empty], name + "/checksums.txt": ""}
			if strings.HasSuffix(name, ".txt") {
				files = map[string]string{name: ""}
			}
			for file, text := range files {
				path := filepath.Join(dir, file)
				if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
					t.Fatal("cannot write", path)
				}
			}
		}
		parts, _, err := readSource([]string{dir}, false)
		var names []string
		for _, p := range parts {
			names = append(names, filepath.Base(p.dir))
		}
		if err != nil && (strings.Contains(want, "_") || !strings.Contains(err.Error(), want)) || err == nil && strings.Join(names, " ") != want {
			t.Errorf("%s: got %v and %v, want %s", entries, names, err, want)
		}
		if _, _, err := readSource([]string{dir, dir}, false); err == nil {
			t.Errorf("%s: one shard was taken twice", entries)
		}
	}
}
