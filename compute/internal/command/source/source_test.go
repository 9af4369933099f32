package source

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestReadKafkaPosition(t *testing.T) {
	for text, want := range map[string]*kafka.Position{
		"TO LATEST":                           {},
		"TO EARLIEST":                         {Time: new(time.UnixMilli(0))},
		"TOPIC 'a' PARTITION 2 TO OFFSET 100": {Topic: "a", Partition: new(int32(2)), Offset: new(int64(100))},
		"TO TIME '2026-01-31 12:00:00'":       {Time: new(time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC))},
		"":                                    nil,
		"TO OFFSET":                           nil,
		"TO OFFSET -1":                        nil,
		"TO TIME 'noon'":                      nil,
		"TO LATEST please":                    nil,
		"PARTITION 4294967296 TO LATEST":      nil,
	} {
		got, ok := readPosition(sqltext.NewCursor(text))
		if ok != (want != nil) || ok && !reflect.DeepEqual(got, *want) {
			t.Errorf("%q: got %+v and %v, want %+v", text, got, ok, want)
		}
	}
}

func TestReadIcebergSeekTarget(t *testing.T) {
	for text, want := range map[string]*seekTarget{
		"TO EARLIEST":           {earliest: true},
		"TO LATEST":             {latest: true},
		"TO SNAPSHOT 7":         {id: 7},
		"TO SNAPSHOT -7":        {id: -7},
		"TO SNAPSHOT":           nil,
		"TO SNAPSHOT 7 8":       nil,
		"TO OFFSET 7":           nil,
		"TO EARLIEST TO LATEST": nil,
		"LATEST":                nil,
	} {
		if got, ok := readSeekTarget(sqltext.NewCursor(text)); ok != (want != nil) || ok && got != *want {
			t.Errorf("%q: got %+v and %v, want %+v", text, got, ok, want)
		}
	}
}

func TestSeekGoesOnlyToAnAncestorOfTheCurrentSnapshot(t *testing.T) {
	for name, c := range map[string]struct {
		target  seekTarget
		ids     []int64
		want    *int64
		refused bool
	}{
		"the latest":            {target: seekTarget{latest: true}, ids: []int64{9, 7}, want: new(int64(9))},
		"the latest of no rows": {target: seekTarget{latest: true}},
		"an ancestor":           {target: seekTarget{id: 7}, ids: []int64{9, 7}, want: new(int64(7))},
		"any other":             {target: seekTarget{id: 8}, ids: []int64{9, 7}, refused: true},
	} {
		if got, err := c.target.among(c.ids); !reflect.DeepEqual(got, c.want) || cherr.Has(err, cherr.BadArguments) != c.refused {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

func TestSteeringRefusesOtherTablesAndUnknownForms(t *testing.T) {
	topic, lake := metatest.Table("topic"), metatest.Table("lake")
	topic.Kafka, lake.Lake = &storev1.Kafka{}, &storev1.Lake{}
	head := metatest.Head(topic, lake, metatest.Table("plain"))
	for sql, want := range map[string]cherr.Code{
		"SYSTEM STOP CONSUME":                 cherr.SyntaxError,
		"SYSTEM STOP CONSUME missing":         cherr.UnknownTable,
		"SYSTEM STOP CONSUME plain":           cherr.BadArguments,
		"SYSTEM STOP CONSUME topic now":       cherr.SyntaxError,
		"SYSTEM PAUSE CONSUME topic":          cherr.SyntaxError,
		"SYSTEM SEEK CONSUME topic TO NOON":   cherr.SyntaxError,
		"SYSTEM SEEK CONSUME lake TO NOON":    cherr.SyntaxError,
		"SYSTEM PAUSE CONSUME default.lake":   cherr.SyntaxError,
		"SYSTEM REPLAY DEAD LETTERS lake":     cherr.BadArguments,
		"SYSTEM REPLAY DEAD LETTERS no.topic": cherr.UnknownDatabase,
	} {
		handler := Handlers{}.Consume
		if strings.Contains(sql, "REPLAY") {
			handler = Handlers{}.ReplayDeadLetters
		}
		s := &resolve.Statement{Statement: parse.New(sql), Database: "default"}
		if _, err := handler(t.Context(), command.Request{Scope: scope.Scope{Statement: s, Head: head}}); !cherr.Has(err, want) {
			t.Errorf("%s: got %v, want code %d", sql, err, want)
		}
	}
}
