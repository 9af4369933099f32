// Package kafkaserver runs one Kafka broker for development, on kfake.
package kafkaserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// partitions is how many a topic gets by default: enough to spread over a small cluster's nodes.
const partitions = 4

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Config says where the broker keeps its data and listens. The address may differ from one run to the next.
type Config struct {
	Dir    string
	Listen string // host:port
}

// Run serves until ctx ends. It has no TLS and no login, so it refuses any address but loopback.
func Run(ctx context.Context, cfg Config) error {
	if !rpc.IsLoopback(cfg.Listen) {
		return fmt.Errorf("%q is not a loopback host:port", cfg.Listen)
	}
	broker, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, cfg.Listen) }),
		kfake.DataDir(cfg.Dir),
		kfake.SyncWrites(),
		kfake.DefaultNumPartitions(partitions),
		kfake.WithLogger(kfake.BasicLogger(os.Stderr, kfake.LogLevelWarn)),
	)
	if err != nil {
		return fmt.Errorf("start in %s: %w", cfg.Dir, err)
	}
	defer broker.Close()
	broker.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		createTopics(broker, req.(*kmsg.MetadataRequest))
		return nil, nil, false
	})
	<-ctx.Done()
	return nil
}

// createTopics stands in for kfake.AllowAutoTopicCreation, whose topics reach the disk only at a clean stop:
// a crash would lose them with all their acknowledged messages.
func createTopics(broker *kfake.Cluster, req *kmsg.MetadataRequest) {
	if req.Version >= 4 && !req.AllowAutoTopicCreation { // Older requests cannot decline.
		return
	}
	for _, t := range req.Topics {
		if t.Topic == nil || !legalTopic.MatchString(*t.Topic) {
			continue
		}
		if err := broker.CreateTopic(*t.Topic, partitions, nil); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			fmt.Fprintf(os.Stderr, "create the topic %s: %v\n", *t.Topic, err)
		}
	}
}
