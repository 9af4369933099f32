package local

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sample"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

const (
	nodeGrace    = 35 * time.Second // computed drains for up to 30 s
	serviceGrace = 10 * time.Second
	// foreignNodeWait bounds the wait for metad to drop an earlier run's nodes, since other nodes may join for good.
	foreignNodeWait = 10 * time.Second
	pollEvery       = 10 * time.Millisecond
	sampleTable     = "default.events"
)

// start brings each layer up once the one below it answers, so that the first to fail is the one at fault.
func (c *cluster) start(ctx context.Context, p plan) error {
	c.console.Printf("Starting a cluster in %s", c.cfg.Dir)
	c.etcd = c.launch("etcd", serviceGrace, p.etcdArgs())
	if p.kafka != "" {
		c.reserved.kafka.Close()
		c.kafka = c.launch("kafka", serviceGrace, p.kafkaArgs())
		if err := c.await(ctx, "the Kafka broker", func() bool { return listening(p.kafka) }); err != nil {
			return err
		}
	}
	if p.localS3 != "" {
		c.s3 = c.launch("s3", serviceGrace, p.s3Args())
		if err := c.await(ctx, "the S3 server", func() bool { return listening(p.localS3) }); err != nil {
			return err
		}
	}
	if err := c.await(ctx, "etcd", func() bool { return listening(p.etcd) }); err != nil {
		return err
	}

	var firstOnly []string
	if c.cfg.Restore {
		firstOnly = []string{"--restore"}
	}
	c.reserved.admin.Close()
	c.metad = c.launchExporter("metad", serviceGrace, p.metadArgs(), firstOnly...)
	if err := c.await(ctx, "metad", func() bool { return c.routes.status.Load() != nil }); err != nil {
		return err
	}

	if err := c.fleet.resize(group{name: model.DefaultGroup}, c.cfg.Nodes); err != nil {
		return err
	}
	began := time.Now()
	err := c.await(ctx, "the compute nodes", func() bool {
		allReady, foreign := checkMembers(c.routes.status.Load(), c.fleet.pids())
		return allReady && (foreign == 0 || time.Since(began) > foreignNodeWait)
	})
	if err != nil || !c.cfg.Sample {
		return err
	}
	if err := c.loadSample(ctx); err != nil {
		return fmt.Errorf("load the sample into %s: %w", sampleTable, err)
	}
	return nil
}

// await polls until done reports true. It has no deadline: a child that cannot start exits, which ends ctx, and a slow one
// may be restoring.
func (c *cluster) await(ctx context.Context, what string, done func() bool) error {
	remind := time.NewTicker(15 * time.Second)
	defer remind.Stop()
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-remind.C:
			c.console.Printf("Still waiting for %s (see %s)", what, c.logDir)
		case <-time.After(pollEvery):
		}
	}
	return ctx.Err()
}

func listening(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	return err == nil && conn.Close() == nil
}

// loadSample fills the table in one insert, so an interrupted load leaves it empty for the next to fill.
func (c *cluster) loadSample(ctx context.Context) error {
	password, err := secret.Load(sqlclient.PasswordEnv, c.cfg.Password, c.cfg.PasswordFile, slog.Default())
	if err != nil {
		return err
	}
	client := sqlclient.Client{Addr: dialable(c.reserved.http), Password: password.First(), TLS: c.tls}
	if err := client.Run(ctx, sample.Create(sampleTable), nil, io.Discard); err != nil {
		return err
	}
	var count strings.Builder
	if err := client.Run(ctx, "SELECT count() FROM "+sampleTable, nil, &count); err != nil || count.String() != "0\n" {
		return err
	}
	c.console.Printf("Loading %d sample rows into %s", sample.Rows, sampleTable)
	return client.Run(ctx, sample.Insert(sampleTable, 0, sample.Rows), nil, io.Discard)
}
