package door

import (
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/account"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/command/ddl"
	"github.com/tidehouse/tidehouse/compute/internal/command/dml"
	"github.com/tidehouse/tidehouse/compute/internal/command/publication"
	"github.com/tidehouse/tidehouse/compute/internal/command/query"
	"github.com/tidehouse/tidehouse/compute/internal/command/show"
	"github.com/tidehouse/tidehouse/compute/internal/command/source"
	"github.com/tidehouse/tidehouse/compute/internal/command/system"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka/ingest"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
)

// Services is what the handlers of statements are built from.
type Services struct {
	// Node is this node's id, and Started when its process did.
	Node    string
	Started int64

	Engine   *engine.Engine
	Defaults settings.Defaults
	Meta     *meta.Client
	Peers    *peers.Pool
	Cluster  *peers.Cluster
	Runner   *exec.Runner
	Inserts  *insert.Pipeline
	Rewriter *rewrite.Worker

	Kafka     *ingest.Sink
	Iceberg   *iceberg.Ingester
	Publisher publish.Publisher
}

// Routes returns the handler of each kind of statement, but for those that change a session or its transaction.
// Each handler is given only the services that it uses.
func Routes(s Services) map[parse.Kind]command.Handler {
	dryRun := dryrun.Service{Engine: s.Engine, Runner: s.Runner, Meta: s.Meta}
	queries := query.Handlers{Engine: s.Engine, Runner: s.Runner}
	accounts := account.Handlers{Engine: s.Engine, Meta: s.Meta, Defaults: s.Defaults}
	publications := publication.Handlers{Meta: s.Meta, Publisher: s.Publisher}
	sources := source.Handlers{Meta: s.Meta, Kafka: s.Kafka, Iceberg: s.Iceberg}
	functions := ddl.Functions{Engine: s.Engine, Meta: s.Meta}

	kafkaChecker := alter.KafkaChecker{CheckSettings: accounts.CheckSettings, CheckFormat: s.Kafka.CheckFormat}
	tables := ddl.TableDefiner{DryRun: dryRun, Kafka: kafkaChecker, Iceberg: s.Iceberg}
	views := ddl.ViewDefiner{DryRun: dryRun}
	queue := alter.Queue{Meta: s.Meta, Node: s.Node, NodeStarted: s.Started}
	applier := alter.Applier{DryRun: dryRun, Queue: queue, Kafka: kafkaChecker}
	mover := alter.Mover{DryRun: dryRun, Meta: s.Meta, Rewriter: s.Rewriter}
	mutations := dml.Mutations{Engine: s.Engine, Applier: applier}
	alterer := ddl.Alter{
		Engine: s.Engine, Meta: s.Meta, Applier: applier, Mover: mover, Views: views, Iceberg: s.Iceberg,
	}
	systemRouter := system.Router{
		Engine: s.Engine, Meta: s.Meta, DropFilesystemCache: s.Runner.DropCache,
		Prewarm: system.Prewarmer{Node: s.Node, Meta: s.Meta, Peers: s.Peers, DryRun: dryRun}.Handle,
		Consume: sources.Consume, ReplayDeadLetters: sources.ReplayDeadLetters, SwitchPublication: publications.Switch,
	}
	return map[parse.Kind]command.Handler{
		parse.Select:   queries.Select,
		parse.Describe: queries.Select,
		parse.Explain:  queries.Explain,
		parse.Show:     show.Handlers{Engine: s.Engine, Runner: s.Runner}.Show,
		parse.Exists:   show.Exists,

		parse.Insert:   dml.Inserter{Pipeline: s.Inserts}.Insert,
		parse.Delete:   mutations.Delete,
		parse.Update:   mutations.Update,
		parse.Optimize: dml.Optimize{Engine: s.Engine, DryRun: dryRun, Queue: queue}.Handle,
		parse.Truncate: dml.Truncate{Meta: s.Meta}.Handle,

		parse.CreateTable:    ddl.Create{Engine: s.Engine, Meta: s.Meta, Tables: tables, Views: views, Inserts: s.Inserts}.Handle,
		parse.DropTable:      ddl.Drop{Meta: s.Meta}.Handle,
		parse.Undrop:         ddl.Undrop{Meta: s.Meta}.Handle,
		parse.AlterTable:     alterer.Handle,
		parse.AlterOther:     alterer.Handle,
		parse.Attach:         ddl.Detach{Queue: queue}.Handle,
		parse.Detach:         ddl.Detach{Queue: queue}.Handle,
		parse.Rename:         ddl.Rename{Meta: s.Meta}.Handle,
		parse.Exchange:       ddl.Rename{Meta: s.Meta}.Handle,
		parse.CreateDatabase: ddl.Databases{Meta: s.Meta}.Create,
		parse.DropDatabase:   ddl.Databases{Meta: s.Meta}.Drop,
		parse.CreateFunction: functions.Create,
		parse.DropFunction:   functions.Drop,
		parse.CreateSnapshot: ddl.Snapshots{Meta: s.Meta}.Create,
		parse.DropSnapshot:   ddl.Snapshots{Meta: s.Meta}.Drop,

		parse.Publish:           publications.Publish,
		parse.CreatePublication: publications.Create,
		parse.DropPublication:   publications.Drop,

		parse.Account: accounts.Change,
		parse.Kill:    system.Killer{Engine: s.Engine, Meta: s.Meta, Runner: s.Runner, Peers: s.Cluster}.Kill,
		parse.System:  systemRouter.Handle,
	}
}
