package ddl

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// readKafka reads the arguments of ENGINE = Kafka, if a bracket opens at this position.
func readKafka(t *sqltext.Text, open int) (*storev1.Kafka, error) {
	k := &storev1.Kafka{Settings: map[string]string{}}
	if !t.At(open).Is("(") {
		return k, nil
	}
	for i, argument := range t.List(open+1, t.Skip(open)-1) {
		tokens := sqltext.Lex(argument)
		if len(tokens) != 1 || i == len(kafka.Arguments) || i == 0 && tokens[0].IsName() {
			return nil, cherr.Unsupported("A named collection, an expression or more than %d arguments for ENGINE = Kafka", len(kafka.Arguments))
		}
		k.Settings[kafka.Arguments[i]] = tokens[0].Value()
	}
	return k, nil
}

const kafkaPassword = "kafka_sasl_password"

// passwordRoute are the settings that decide who gets to see a Kafka table's password.
var passwordRoute = []string{"kafka_broker_list", "kafka_security_protocol", "kafka_sasl_mechanism", "kafka_ssl_ca_pem"}

// planKafkaSettings returns a Kafka table's definition with other settings. Its consumers start again from their offsets.
func planKafkaSettings(s *alter.Statement, commands alter.Commands) (*storev1.Table, error) {
	if !commands.All(alter.Command.ChangesSettings) {
		return nil, cherr.Unsupported("An ALTER of both a Kafka table's settings and its columns")
	}
	def := proto.CloneOf(s.Target.Def)
	old, next := s.Target.Def.Kafka.Settings, def.Kafka.Settings
	named := applySettings(next, commands)
	rerouted := slices.ContainsFunc(passwordRoute, func(name string) bool { return next[name] != old[name] })
	if rerouted && next[kafkaPassword] != "" && !slices.Contains(named, kafkaPassword) {
		return nil, cherr.New(cherr.BadArguments, "To send %s to other brokers, or in another way, give it again", kafkaPassword)
	}
	return def, s.Need(auth.AlterDefinition)
}
