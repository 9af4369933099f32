package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
)

func connect(kafka kafkaconn.Config) (*kgo.Client, error) {
	options, err := kafka.Options()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(options,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // A partition may end with one.
		kgo.FetchMaxWait(time.Second),
		kgo.RequestRetries(2),
	)...)
	if err != nil {
		return nil, fmt.Errorf("--brokers: %w", err)
	}
	return client, nil
}

// Topics returns the sorted names of the brokers' topics, without Kafka's own.
func Topics(ctx context.Context, kafka kafkaconn.Config) ([]string, error) {
	client, err := connect(kafka)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	topics, err := kadm.NewClient(client).ListTopics(ctx)
	if err != nil {
		return nil, explain(err, Request{Kafka: kafka, Topic: "names"})
	}
	return topics.Names(), nil
}

func explain(err error, req Request) error {
	brokers := strings.Join(req.Kafka.Brokers, ",")
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("there is no topic %s at %s", req.Topic, brokers)
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("%s refused the login: check --sasl-user, --sasl-mechanism and %s (%w)", brokers, PasswordEnv, err)
	case errors.As(err, new(*kerr.Error)), errors.As(err, new(*kadm.AuthError)):
		return fmt.Errorf("read topic %s at %s: %w", req.Topic, brokers, err)
	case errors.Is(err, io.EOF), errors.As(err, new(*kgo.ErrFirstReadEOF)):
		return fmt.Errorf("%s closed the connection: check --broker-tls, --sasl-user, --sasl-mechanism and %s (%w)", brokers, PasswordEnv, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no Kafka broker answered at %s within %v: check --brokers and --broker-tls", brokers, brokerWait)
	}
	return fmt.Errorf("cannot reach a Kafka broker at %s: %w", brokers, err)
}
