package cli

import (
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/load"
	"github.com/tidehouse/tidehouse/internal/load/pipeline"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
)

var topicName = regexp.MustCompile(`^[\w.-]+$`)

func (a App) kafkaCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "kafka", Short: "Ingest from Kafka"}
	cmd.AddCommand(a.kafkaAddCommand())
	cmdline.RequireSubcommand(cmd)
	return cmd
}

func (a App) kafkaAddCommand() *cobra.Command {
	var req pipeline.Request
	var cluster sqlclient.Client
	cmd := &cobra.Command{
		Use:     "add",
		Short:   "Print or run the statements that ingest a Kafka topic",
		Example: examples("kafka add --brokers 127.0.0.1:9092 --topic visits --apply"),
		Args:    cmdline.Operands(0, 0),
	}
	f := cmd.Flags()
	brokers := addBrokerFlags(f)
	f.StringVar(&req.Topic, "topic", "", "the `name` of the topic")
	f.StringVar(&req.Table, "table", "", "the `name` of the table to create (default the topic's)")
	f.StringVar(&req.Group, "group", "", "the `name` of the consumer group (default tidehouse.DATABASE.TABLE)")
	f.DurationVar(&req.Rollup, "rollup", 0, "also keep aggregates for each `period`, such as 5m")
	f.StringVar(&req.DateOrder, "date-order", "", "the `order` in dates such as 03/04/2026: dmy, mdy or ymd")
	f.StringVar(&req.Decimal, "decimal", "", "the decimal `mark`: point or comma")
	apply := f.Bool("apply", false, "run the statements too")
	conn := addConnectionFlags(cmd, &cluster)
	f.Lookup("database").Usage = "the `name` of the table's database"
	// An interrupted --apply has to drop what it has created.
	cmd.RunE = cmdline.UntilSignal(func(cmd *cobra.Command, _ []string) (err error) {
		if err := checkPipeline(req); err != nil {
			return cmdline.Usagef("%w", err)
		}
		if req.Kafka, err = brokers.config(); err != nil {
			return cmdline.Usagef("%w", err)
		}
		if err := conn.apply(); err != nil {
			return err
		}
		req.Database, cluster.Database = cluster.Database, "" // The statements name it, and can be printed before it exists.
		err = a.addPipeline(cmd.Context(), cluster, req, *apply)
		if errors.Is(err, sqlclient.ErrUnreachable) || errors.As(err, new(*sqlclient.Error)) { // Others may be about the brokers.
			return conn.explain(err)
		}
		return err
	})
	return cmd
}

func checkPipeline(req pipeline.Request) error {
	switch {
	case !topicName.MatchString(req.Topic):
		return errors.New("--topic must name one topic")
	case req.Rollup < 0 || req.Rollup%time.Second != 0:
		return errors.New("--rollup must be a whole number of seconds, such as 30s, 5m or 24h")
	}
	return load.MessageFormat{DateOrder: req.DateOrder, Decimal: req.Decimal}.Check()
}

// addPipeline keeps standard output for the statements, so that they can be saved, edited and run.
func (a App) addPipeline(ctx context.Context, cluster sqlclient.Client, req pipeline.Request, apply bool) error {
	plan, err := pipeline.Design(ctx, req)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprint(a.Out, plan.Script()); err != nil {
		return err
	}
	fmt.Fprintf(a.Err, "\n%s\n", strings.Join(plan.Notes, "\n"))
	switch {
	case apply:
		if err := plan.Apply(ctx, cluster); err != nil {
			return err
		}
		fmt.Fprintf(a.Err, "Topic %s now flows into %s.\n", req.Topic, plan.Table())
	case req.Kafka.Password != "":
		fmt.Fprintf(a.Err, "Nothing was created: add --apply, or run the statements with the password in place of %s.\n", pipeline.Hidden)
	default:
		fmt.Fprintln(a.Err, "Nothing was created: add --apply, or run the statements.")
	}
	return nil
}

// brokerFlags say how to reach Kafka.
type brokerFlags struct {
	list, user, mechanism, ca string
	tls                       bool
}

func addBrokerFlags(f *pflag.FlagSet) *brokerFlags {
	b := &brokerFlags{}
	f.StringVar(&b.list, "brokers", "", "Kafka's `addresses`, separated by commas")
	f.StringVar(&b.user, "sasl-user", "", "the `name` to log in to Kafka with, whose password is in "+pipeline.PasswordEnv)
	f.StringVar(&b.mechanism, "sasl-mechanism", "", "the `name` of the login's mechanism: "+
		"PLAIN (the default), SCRAM-SHA-256 or SCRAM-SHA-512")
	f.BoolVar(&b.tls, "broker-tls", false, "connect to Kafka with TLS, which --broker-ca implies")
	f.StringVar(&b.ca, "broker-ca", "", "a PEM `file` of the authorities to trust for Kafka, instead of the system's")
	return b
}

func (b *brokerFlags) config() (c kafkaconn.Config, err error) {
	c.Brokers = cmdline.List(b.list)
	if len(c.Brokers) == 0 {
		return c, errors.New("--brokers is required")
	}
	if b.ca != "" {
		if c.CA, err = readCertificates(b.ca); err != nil {
			return c, fmt.Errorf("--broker-ca: %w", err)
		}
	}
	if b.tls || b.ca != "" {
		c.Protocol = "ssl"
	}
	switch {
	case b.user != "":
		c.Protocol = "sasl_" + cmp.Or(c.Protocol, "plaintext")
		c.Mechanism, c.User = strings.ToUpper(cmp.Or(b.mechanism, "PLAIN")), b.user
		if c.Password = os.Getenv(pipeline.PasswordEnv); c.Password == "" {
			return c, errors.New("--sasl-user needs a password in " + pipeline.PasswordEnv)
		}
	case b.mechanism != "":
		return c, errors.New("--sasl-mechanism needs --sasl-user")
	}
	_, err = c.Options()
	return c, err
}

// readCertificates leaves out the rest of the file: a private key in it must not be printed or stored.
func readCertificates(path string) (certificates string, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates += string(pem.EncodeToMemory(block))
		}
	}
	if certificates == "" {
		return "", fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return certificates, nil
}
