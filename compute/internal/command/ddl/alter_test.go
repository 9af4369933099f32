package ddl

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

// ofAlter adapts a decision about an ALTER TABLE that is written as the engine formats it.
func ofAlter(decide func(*alter.Statement) (string, error)) func(scope.Scope) (string, error) {
	return func(sc scope.Scope) (string, error) {
		s, err := alter.Parse(command.Request{Scope: sc}, sc.SQL, "ALTER", "TABLE")
		if err != nil {
			return "", err
		}
		return decide(s)
	}
}

func TestAKafkaPasswordGoesOnlyWhereItWasGivenFor(t *testing.T) {
	const modify = "ALTER TABLE queue (MODIFY SETTING "
	commandtest.Run(t, catalog(), ofAlter(func(s *alter.Statement) (string, error) {
		def, err := planKafkaSettings(s, s.Commands())
		settings := def.GetKafka().GetSettings()
		return settings["kafka_broker_list"] + " " + settings[kafkaPassword] + " " + settings["kafka_format"], err
	}), cases{
		{SQL: modify + "kafka_format = 'CSV')", Want: "a:9092 secret CSV"},
		{SQL: modify + "kafka_broker_list = 'b:9092')", Refusal: "give it again"},
		{SQL: modify + "kafka_security_protocol = 'sasl_plaintext')", Refusal: "give it again"},
		{SQL: modify + "kafka_broker_list = 'b:9092', kafka_sasl_password = 'new')", Want: "b:9092 new"},
		{SQL: modify + "kafka_broker_list = 'b:9092'), (RESET SETTING kafka_sasl_password)", Want: "b:9092"},
		{SQL: modify + "kafka_format = 'CSV'), (DROP COLUMN n)", Refusal: "settings and its columns"},
		{SQL: modify + "kafka_format = 'CSV')", As: as(grants{"default": auth.Select}), Refusal: denied},
	})
}

func TestAnIcebergTableCannotBeMovedByAlter(t *testing.T) {
	const modify = "ALTER TABLE lake (MODIFY SETTING "
	commandtest.Run(t, catalog(), ofAlter(func(s *alter.Statement) (string, error) {
		def, err := planIcebergSettings(s, s.Commands())
		return def.GetLake().GetSettings()[resolve.LakeSecretKey], err
	}), cases{
		{SQL: modify + resolve.LakeSecretKey + " = 'new')", Want: "new"},
		{SQL: modify + resolve.LakeURL + " = 'http://127.0.0.1/b/other')", Refusal: "other than of its credentials"},
		{SQL: "ALTER TABLE lake (DROP COLUMN n)", Refusal: "other than of its credentials"},
		{SQL: modify + resolve.LakeSecretKey + " = 'new')", As: as(grants{"default": auth.AlterDefinition}), Refusal: "S3"},
	})
}

func TestModifyQueryMakesItsAuthorTheDefiner(t *testing.T) {
	commandtest.Run(t, catalog(), ofAlter(func(s *alter.Statement) (string, error) {
		def, _, err := planModifyQuery(t.Context(), s, "SELECT n FROM queue")
		return def.GetView().GetDefiner(), err
	}), cases{
		{SQL: "ALTER TABLE mv", As: as(grants{"default": auth.AlterDefinition | auth.Select}), Want: "ann"},
		{SQL: "ALTER TABLE mv", As: as(grants{"default.mv": auth.AlterDefinition}), Refusal: "default.queue"},
		{SQL: "ALTER TABLE mv", As: as(grants{"default": auth.Select}), Refusal: denied},
		{SQL: "ALTER TABLE v", Refusal: "anything but a materialized view"},
	})
}
