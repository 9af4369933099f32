package daemon

import (
	"context"
	"errors"
	"flag"
	"os"
	"time"

	"github.com/tidehouse/tidehouse/internal/rpc"
	"github.com/tidehouse/tidehouse/metasvc"
)

// Metad runs the metadata service until ctx ends.
func Metad(ctx context.Context, args []string) error {
	cfg := metasvc.Config{Secret: os.Getenv(rpc.SecretEnv), Logger: logger()}
	fs := flag.NewFlagSet("metad", flag.ContinueOnError)
	fs.StringVar(&cfg.Listen, "listen", "127.0.0.1:7070", "`address` of the admin API, which nodes use too")
	fs.StringVar(&cfg.Advertise, "advertise", "", "`host` at which other metads reach this one, if not that of --listen")
	etcd := fs.String("etcd", "", "etcd's client `URLs`, separated by commas")
	fs.StringVar(&cfg.EtcdPrefix, "etcd-prefix", "/tidehouse", "`prefix` of this cluster's keys in etcd")
	fs.StringVar(&cfg.S3, "s3", "", s3Usage)
	fs.StringVar(&cfg.Scaler, "scaler", "", "`address` of the service that starts and stops nodes")
	fs.DurationVar(&cfg.CheckpointEvery, "checkpoint-every", 30*time.Second, "how often a changed catalog is checkpointed to S3")
	fs.Duration("retention", time.Hour, "how long old versions and abandoned uploads stay, at least")
	restore := fs.Bool("restore", false, "rebuild a lost etcd from S3")
	if err := parse(fs, args, "etcd", "s3"); err != nil {
		return err
	}
	if *restore {
		return errors.New("--restore is not supported yet")
	}
	cfg.Etcd = list(*etcd)
	return metasvc.Run(ctx, cfg)
}
