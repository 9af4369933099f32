// Package source has the statements that steer the consuming of Kafka and Iceberg tables. The caller has checked the SYSTEM privilege.
package source

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka/ingest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Handlers runs those statements on one node.
type Handlers struct {
	Meta    *meta.Client
	Kafka   *ingest.Sink
	Iceberg *iceberg.Ingester
}

// Consume runs SYSTEM STOP, START, RESTART or SEEK CONSUME. Each gives the table a new schema version, under which no batch that was
// begun before can commit.
func (h Handlers) Consume(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	verb := cur.At(1)
	cur.Pos = 3
	def, err := readTable(req.Scope, cur)
	if err != nil {
		return command.Result{}, err
	}
	if model.KindOf(def) == model.IcebergTable {
		return command.Result{}, h.steerIceberg(ctx, req.Head, def, verb, cur)
	}
	if err := checkKafka(def); err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.steerKafka(ctx, req.Head, def, verb, cur)
}

// ReplayDeadLetters runs SYSTEM REPLAY DEAD LETTERS. Unlike other handlers it may commit many times: once for each part of the letters.
func (h Handlers) ReplayDeadLetters(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	cur.Pos = 4
	def, err := readTable(req.Scope, cur)
	if err == nil {
		err = checkKafka(def)
	}
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Kafka.Replay(ctx, req.Scope, def)
}

// readTable reads the name of an existing table, with ON CLUSTER before or after it.
func readTable(s scope.Scope, cur *sqltext.Cursor) (*storev1.Table, error) {
	parse.SkipCluster(cur)
	database, name, ok := cur.TableName(s.Database)
	if !ok {
		return nil, cherr.New(cherr.SyntaxError, "Syntax error: expected a Kafka table's name")
	}
	parse.SkipCluster(cur)
	t, err := s.Head.NeedTable(database, name)
	if err != nil {
		return nil, err
	}
	return t.Def, nil
}
