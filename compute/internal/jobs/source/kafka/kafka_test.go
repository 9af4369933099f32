package kafka

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestFormatsCountRowsAndRefuseWhatWouldRunOn(t *testing.T) {
	const refused = -1
	for name, cases := range map[string]map[string]int{
		"JSONEachRow":        {`{"a":"}\"{"}`: 1, "{},\n{\"a\":[{}]}": 2, `[{}, {}]`: 2, " ": 0, `{"a":1`: refused, `{"a":"}`: refused, `{}}`: refused, `1`: refused, `"x"`: refused},
		"JSONCompactEachRow": {`[1,[2]][3]`: 2, `{}`: refused},
		"CSV":                {"1,2": 1, "1\r\n2\r\n": 2, "\"a\nb\",\"c\"\"\n\"": 1, `5" pipe,2`: 1, `1, "open`: refused, `"a""`: refused},
		"TSV":                {"a\\\nb": 1, "a\\\\\nb\n": 2, `a\\`: 1, `a\`: refused},
		"TSVRaw":             {"a\\\nb\\": 2},
		"Protobuf":           {"\x01a\x00\x02bc": 3, "\x02a": refused, "\xff": refused},
	} {
		format, _ := formatNamed(name, ',')
		for message, want := range cases {
			stream, rows, err := format.Append([]byte("before"), []byte(message))
			if err != nil {
				rows = refused
			}
			if rows != want || err != nil && string(stream) != "before" {
				t.Errorf("%s %q: %d rows in %q, want %d", name, message, rows, stream, want)
			}
		}
	}
}

func TestSettingsThatChangeWhatARowIsAreRefused(t *testing.T) {
	for _, name := range []string{"csv_skip_first_lines", "tsv_skip_trailing_empty_lines", "csv_detect_header", "csv_allow_cr_end_of_line", "allow_errors_num"} {
		for _, value := range []string{"0", "1"} {
			_, err := ReadConfig(map[string]string{"kafka_broker_list": "b", "kafka_topic_list": "t", "kafka_group_name": "g", "kafka_format": "CSV", "input_format_" + name: value})
			if (err == nil) != (value == "0") {
				t.Errorf("%s = %s: %v", name, value, err)
			}
		}
	}
}

func FuzzSiftFindsJustTheBadMessages(f *testing.F) {
	for seed := range uint64(100) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		r, bad := rand.New(rand.NewPCG(seed, 0)), Bad{}
		isBad := func(m *Message) bool { return string(m.Value) == "bad" }
		messages, most, odds := make([]*Message, r.IntN(300)), r.IntN(5), 1+r.IntN(100)
		want, seen := len(messages), 0
		for i := range messages {
			if messages[i] = (&Message{Value: []byte("good")}); r.IntN(odds) == 0 {
				if messages[i].Value, seen = []byte("bad"), seen+1; seen == most+1 {
					want = i
				}
			}
		}
		settled, err := Sift(messages, most, bad, func(some []*Message) (string, error) {
			return map[bool]string{true: "no"}[slices.ContainsFunc(some, isBad)], nil
		})
		wrong := slices.ContainsFunc(messages[:min(want+1, len(messages))], func(m *Message) bool { return isBad(m) != (bad[m] != "") })
		if err != nil || settled != want || wrong {
			t.Errorf("settled %d, want %d, with %d bad: %v", settled, want, len(bad), err)
		}
	})
}

func TestEachPartitionHasOneConsumer(t *testing.T) {
	var partitions []partition
	for i := range int32(14) {
		partitions = append(partitions, partition{"t", i})
	}
	for nodes := 1; nodes < 20; nodes++ {
		var all []partition
		for place := range nodes {
			mine := slices.Concat(share{&storev1.Table{Id: fmt.Sprint(nodes)}, place, nodes}.mine(partitions, 3)...)
			if all = append(all, mine...); len(mine) < len(partitions)/nodes || len(mine) > len(partitions)/nodes+1 {
				t.Errorf("node %d of %d has %v", place, nodes, mine)
			}
		}
		if slices.SortFunc(all, func(a, b partition) int { return int(a.number - b.number) }); !slices.Equal(all, partitions) {
			t.Errorf("%d nodes read %v", nodes, all)
		}
	}
}
