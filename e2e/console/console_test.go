package console

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var screenshots = flag.String("screenshots", "", "run the browser's tests, and leave screenshots in this `folder`")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func up(t *testing.T, opts testcluster.Options) *testcluster.Cluster {
	t.Helper()
	if *screenshots == "" {
		t.Skip("make test-console runs it")
	}
	lab, err := testcluster.NewLab(t.Context())
	check(t, err)
	t.Cleanup(func() { lab.Close() })
	cluster, err := lab.Up(t.Context(), opts)
	check(t, err)
	return cluster
}

// drive runs a file of the browser's tests.
func drive(t *testing.T, cluster *testcluster.Cluster, file string, env ...string) {
	t.Helper()
	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", file)
	node.Env = append(append(os.Environ(), "CLUSTER=http://"+cluster.Addr, "SCREENSHOTS="+*screenshots), env...)
	node.Stdout, node.Stderr = os.Stdout, os.Stderr
	if err := node.Run(); err != nil {
		t.Fatalf("%v%s", err, cluster.Logs())
	}
}

func TestConsoleWritesOnlyWhatIsAskedFor(t *testing.T) {
	drive(t, up(t, testcluster.Options{}), "writes.mjs")
}

func TestConsoleInChromium(t *testing.T) {
	var broker string
	check(t, testcluster.FreeAddrs(&broker))
	cluster := up(t, testcluster.Options{Nodes: 2, Flags: []string{"--kafka", broker}})

	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic("visits"), kgo.AllowAutoTopicCreation())
	check(t, err)
	defer producer.Close()
	records := []*kgo.Record{kgo.StringRecord(`{"at": "2026`), kgo.StringRecord(`<img src=x onerror=alert(1)>`)}
	for i := range 600 {
		page := []string{"/", "/docs", "/", "/pricing", "/", "/docs"}[i%6]
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"at": "2026-01-02T03:%02d:00Z", "page": %q, "ms": %d, "agent": "a%d"}`, i/10, page, i*i%997, i)))
	}
	check(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	drive(t, cluster, "journey.mjs", "BROKER="+broker)
}
