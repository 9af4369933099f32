package spread

import "testing"

func TestSafeShapesAreSpread(t *testing.T) {
	for _, text := range []string{
		"SELECT k, count() FROM keyed FINAL PREWHERE n > 1 GROUP BY k WITH TOTALS ORDER BY k DESC",
		"SELECT now(), arrayJoin(xs), currentDatabase(), rand, 'rand()' FROM t",
		"SELECT * FROM t JOIN u USING n",
		"SELECT * FROM t GLOBAL ALL LEFT OUTER JOIN u USING n",
		"SELECT * FROM t ASOF LEFT JOIN u USING (n, at) CROSS JOIN keyed LEFT ARRAY JOIN xs",
		"SELECT * FROM t WHERE n GLOBAL IN (SELECT n FROM u JOIN keyed USING n)",
		"SELECT * FROM t JOIN (SELECT n FROM u WHERE n IN (1, 2)) USING n WHERE n IN (SELECT n FROM keyed)",
		"SELECT * FROM t SAMPLE 0.1",
		"SELECT * FROM t SAMPLE 1/10 OFFSET 1/2",
		"SELECT * FROM t SETTINGS max_threads = 1 ?output_format_json_quote_64bit_integers=0&param_n=1&query_id=q",
	} {
		if !Allowed(analyze(t, text, catalog), someFunctions) {
			t.Errorf("%s is kept on one node", text)
		}
	}
}

func TestOtherShapesStayOnOneNode(t *testing.T) {
	for _, text := range []string{
		"SELECT * FROM t RIGHT JOIN u USING n",
		"SELECT * FROM t right all outer join u USING n",
		"SELECT * FROM t FULL /* */ JOIN u USING n",
		"SELECT * FROM t ANY INNER JOIN u USING n",
		"SELECT * FROM t INNER ANY JOIN u USING n",
		"SELECT * FROM t LOCAL JOIN u USING n",
		"SELECT * FROM (SELECT * FROM t PASTE JOIN u)",
		"SELECT * FROM (SELECT n FROM t UNION ALL SELECT n FROM u) WHERE n GLOBAL NOT IN (SELECT 1)",
		"SELECT * FROM (SELECT n FROM t), u WHERE globalIn(u.n, keyed)",
		"SELECT * FROM t JOIN (SELECT n FROM (SELECT n FROM t UNION ALL SELECT n FROM u) WHERE n IN keyed) USING n",
		"SELECT * FROM t SAMPLE 1000",
		"SELECT * FROM t SAMPLE 1000/2",
		"SELECT * FROM t SAMPLE 1e3",
		"SELECT * FROM t SAMPLE 1_000",
		"SELECT n FROM t ORDER BY n WITH FILL FROM 0 TO 9",
		"SELECT rowNumberInAllBlocks() FROM t",
		"SELECT `RAND` () FROM t",
		"SELECT arrayMap(rand, xs) FROM t",
		"SELECT * APPLY rand FROM t",
		"SELECT * FROM t, generateRandom('n UInt8')",
		"SELECT _part FROM t",
		"SELECT * FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.n = t.n)",
		"SELECT * FROM merge('t')",
		"SELECT * FROM t, system.parts",
		"EXPLAIN SELECT * FROM t",
		"SELECT * FROM t ?group_by_overflow_mode=any",
		"SELECT * FROM t SETTINGS max_threads = 1, limit = 1",
		"SELECT * FROM (SELECT * FROM t JOIN u USING n SETTINGS join_default_strictness = 'ANY')",
		"SELECT * FROM t SETTINGS a_setting_of_a_later_engine = 1",
	} {
		if Allowed(analyze(t, text, catalog), someFunctions) {
			t.Errorf("%s is spread", text)
		}
	}
}
