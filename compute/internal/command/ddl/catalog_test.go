package ddl

import (
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

type (
	cases  = []commandtest.Case
	grants = commandtest.Grants
)

const (
	denied      = "ACCESS_DENIED"
	unknownForm = "unknown form"
	temporaryDB = model.TemporaryPrefix + "session"
)

var as = commandtest.User

// inSession returns the default user in a session that has temporary tables.
func inSession() *auth.Principal {
	user := auth.DefaultUser()
	user.Temporary = temporaryDB
	return &user
}

// catalog returns a version with a definition of each kind.
func catalog() *meta.Head {
	const n = "n UInt64"
	hidden, replicated := metatest.Table("hidden", n), metatest.Table("replicated", n)
	hidden.Detached = true
	replicated.Schema.Settings = []*storev1.Setting{{Name: schema.ReplicatedSetting, Value: "1"}}
	lake := metatest.Iceberg("lake", n)
	lake.Lake.Settings[resolve.LakeURL] = "http://127.0.0.1/b/t"
	queue := metatest.Kafka("queue", n)
	queue.Kafka.Settings = map[string]string{"kafka_broker_list": "a:9092", kafkaPassword: "secret"}
	function := func(name string) *storev1.Record {
		f := &storev1.Function{Name: name, Lambda: "x -> x"}
		return &storev1.Record{Key: "function/" + name, Kind: &storev1.Record_Function{Function: f}}
	}
	head := metatest.Catalog{
		Version:   9,
		Databases: []*storev1.Database{{Name: "lakes", Lake: &storev1.Lake{}}},
		Snapshots: []*storev1.NamedSnapshot{{Name: "nightly", Version: 3}},
		Records: []*storev1.Record{
			function("used"), function("unused"),
			{Key: "account/ann", Version: 5, Kind: &storev1.Record_Account{Account: &storev1.Account{Name: "ann"}}},
		},
		Tables: []*storev1.Table{
			metatest.Table("a", n), metatest.Table("b", n), metatest.Table("other.big", n), metatest.Table("words", n), hidden, replicated,
			metatest.Table(temporaryDB+".scratch", n), queue, lake,
			metatest.View("v", "SELECT used(n) FROM default.a", n), metatest.View("overlake", "SELECT n FROM default.lake", n),
			metatest.MaterializedView("mv", "a", "b", n), metatest.Dictionary("dict", "words", n),
			metatest.Alias("dist", "Distributed", "a", n), metatest.Alias("merged", "Merge", "^[ab]$", n),
		},
	}.Head()
	head.Table("other", "big").Buckets[0].Bytes = 1000
	return head
}

// ofSteps adapts a decision that returns steps.
func ofSteps(plan func(scope.Scope) ([]*storev1.Op, error)) func(scope.Scope) (string, error) {
	return func(sc scope.Scope) (string, error) {
		steps, err := plan(sc)
		return commandtest.Describe(steps...), err
	}
}
