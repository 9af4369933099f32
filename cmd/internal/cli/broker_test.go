package cli

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func kafkaClient(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestBrokerKeepsANewTopicThroughAKill(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	dir := t.TempDir()
	first := startUp(t, dir, "--kafka", "127.0.0.1:0")
	producer := kafkaClient(t, first.await("Kafka         "), kgo.AllowAutoTopicCreation())
	if err := producer.ProduceSync(ctx, &kgo.Record{Topic: "fresh", Value: []byte("kept")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	_ = first.Process.Kill()
	first.wantExit(-1)

	second := startUp(t, dir, "--kafka", "127.0.0.1:0")
	fetches := kafkaClient(t, second.await("Kafka         "), kgo.ConsumeTopics("fresh")).PollFetches(ctx)
	if got := fetches.Records(); len(got) != 1 || string(got[0].Value) != "kept" {
		t.Errorf("got %v, %v; want the one message", got, fetches.Err())
	}
	if files, _ := filepath.Glob(filepath.Join(dir, "kafka", "*")); len(files) == 0 {
		t.Error("the broker's data is not under --dir")
	}
}
