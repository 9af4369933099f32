package alter

import (
	"context"
	"maps"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// KafkaChecker checks the definitions of Kafka tables, when they are created and whenever they change.
type KafkaChecker struct {
	// CheckSettings refuses settings that no statement could run with.
	CheckSettings func(context.Context, url.Values) error
	// CheckFormat has the engine parse no messages into the table's columns.
	CheckFormat func(context.Context, *storev1.Table, kafka.Config) error
}

// Check refuses a Kafka table that could not be read, without asking its brokers.
func (k KafkaChecker) Check(ctx context.Context, sc scope.Scope, def *storev1.Table) error {
	cfg, err := kafkaConfig(sc.Caller, def)
	if err != nil {
		return err
	}
	params := maps.Clone(cfg.Params)
	params.Del("format_avro_schema_registry_url") // The grant covers that server too.
	if err := k.CheckSettings(ctx, params); err != nil {
		return err
	}
	return k.CheckFormat(ctx, def, cfg)
}

// kafkaConfig returns a Kafka table's configuration, after the checks that need no engine.
func kafkaConfig(user auth.Principal, def *storev1.Table) (cfg kafka.Config, err error) {
	if err := user.Need(auth.Kafka, "", ""); err != nil {
		return cfg, err
	}
	for name, value := range def.Kafka.Settings {
		if !utf8.ValidString(name + value) {
			return cfg, cherr.New(cherr.BadArguments, "A Kafka table's settings must be UTF-8")
		}
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return cfg, err
	}
	if cfg, err = kafka.ReadConfig(def.Kafka.Settings); err != nil {
		return cfg, err
	}
	var filled []string // the types of the columns that messages fill
	for _, column := range def.Columns {
		switch column.DefaultKind {
		case "":
			filled = append(filled, column.Type)
		case "ALIAS":
		default:
			return cfg, cherr.New(cherr.BadArguments,
				"A Kafka table's columns cannot have DEFAULT, MATERIALIZED or EPHEMERAL expressions: put those in its view")
		}
	}
	oneString := len(filled) == 1 && (filled[0] == "String" || filled[0] == "LowCardinality(String)")
	if strings.EqualFold(def.Kafka.Settings["kafka_format"], "RawBLOB") && !oneString {
		return cfg, cherr.New(cherr.BadArguments, "Format RawBLOB needs a single column of type String")
	}
	return cfg, nil
}
