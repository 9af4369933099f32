package door

import (
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/command/ddl"
	"github.com/tidehouse/tidehouse/compute/internal/command/dml"
	"github.com/tidehouse/tidehouse/compute/internal/command/publication"
	"github.com/tidehouse/tidehouse/compute/internal/command/source"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
)

// changeHandler returns the handler of a kind of statement that changes definitions or rows, other than INSERT, or nil.
func (c *call) changeHandler(kind parse.Kind) command.Handler {
	if kind == parse.Insert {
		return nil
	}
	dryRun := c.dryRun()
	queue := alter.Queue{Meta: c.Meta, Node: c.Worker.Node, NodeStarted: c.Worker.Started}
	checker := alter.KafkaChecker{CheckSettings: c.checkSettings, CheckFormat: c.Kafka.CheckFormat}
	applier := alter.Applier{DryRun: dryRun, Queue: queue, Kafka: checker}
	tables, views := ddl.TableDefiner{DryRun: dryRun, Kafka: checker, Iceberg: c.Iceberg}, ddl.ViewDefiner{DryRun: dryRun}
	mover := alter.Mover{DryRun: dryRun, Meta: c.Meta}
	functions := ddl.Functions{Engine: c.Engine, Meta: c.Meta}
	mutations := dml.Mutations{Engine: c.Engine, Applier: applier}
	return map[parse.Kind]command.Handler{
		parse.CreateTable:       ddl.Create{Engine: c.Engine, Meta: c.Meta, Tables: tables, Views: views, Inserts: c.Inserts}.Handle,
		parse.CreateDatabase:    ddl.Databases{Meta: c.Meta}.Create,
		parse.CreateFunction:    functions.Create,
		parse.CreateSnapshot:    ddl.Snapshots{Meta: c.Meta}.Create,
		parse.CreatePublication: c.publications().Create,
		parse.DropTable:         ddl.Drop{Meta: c.Meta}.Handle,
		parse.DropDatabase:      ddl.Databases{Meta: c.Meta}.Drop,
		parse.DropFunction:      functions.Drop,
		parse.DropSnapshot:      ddl.Snapshots{Meta: c.Meta}.Drop,
		parse.DropPublication:   c.publications().Drop,
		parse.Undrop:            ddl.Undrop{Meta: c.Meta}.Handle,
		parse.AlterTable:        ddl.Alter{Engine: c.Engine, Meta: c.Meta, Applier: applier, Mover: mover, Views: views, Iceberg: c.Iceberg}.Handle,
		parse.AlterOther:        ddl.Alter{Engine: c.Engine}.Handle,
		parse.Delete:            mutations.Delete,
		parse.Update:            mutations.Update,
		parse.Optimize:          dml.Optimize{Engine: c.Engine, DryRun: dryRun, Queue: queue}.Handle,
		parse.Truncate:          dml.Truncate{Meta: c.Meta}.Handle,
		parse.Attach:            ddl.Detach{Queue: queue}.Handle,
		parse.Detach:            ddl.Detach{Queue: queue}.Handle,
		parse.Rename:            ddl.Rename{Meta: c.Meta}.Handle,
		parse.Exchange:          ddl.Rename{Meta: c.Meta}.Handle,
		parse.Publish:           c.publications().Publish,
	}[kind]
}

func (d *Door) dryRun() dryrun.Service {
	return dryrun.Service{Engine: d.Engine, Runner: d.Runner, Meta: d.Meta}
}

func (d *Door) publications() publication.Handlers {
	return publication.Handlers{Meta: d.Meta, Publisher: d.Publisher()}
}

func (d *Door) sources() source.Handlers {
	return source.Handlers{Meta: d.Meta, Kafka: d.Kafka, Iceberg: d.Iceberg}
}
