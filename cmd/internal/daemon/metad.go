package daemon

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/metasvc"
)

// metadOptions holds metad's flags. Those that need no conversion are set in cfg directly.
type metadOptions struct {
	cfg  metasvc.Config
	etcd string
	tls  certs.Files
	logs logFlags
}

// Metad returns the command that runs the metadata service.
func Metad() *cobra.Command {
	o := &metadOptions{}
	cmd := newCommand("metad", "Run the metadata service", o.run, "etcd", "s3")
	o.define(cmd.Flags())
	return cmd
}

func (o *metadOptions) define(fs *pflag.FlagSet) {
	cfg := &o.cfg
	fs.StringVar(&cfg.Listen, "listen", "127.0.0.1:7070", "`address` of the admin API, which nodes use too")
	fs.StringVar(&cfg.Advertise, "advertise", "", "`host` at which other metads reach this one, if not that of --listen")
	fs.StringVar(&o.etcd, "etcd", "", "etcd's client `URLs`, separated by commas")
	fs.StringVar(&cfg.EtcdCA, "etcd-ca", "", "PEM `file` of the authorities to trust for etcd, instead of the system's")
	fs.StringVar(&cfg.EtcdCert, "etcd-cert", "", "PEM `file` of a client certificate for etcd")
	fs.StringVar(&cfg.EtcdKey, "etcd-key", "", "PEM `file` of that certificate's private key")
	fs.StringVar(&cfg.EtcdUser, "etcd-user", "", "`name` of etcd's user; TIDEHOUSE_ETCD_PASSWORD holds its password")
	fs.StringVar(&cfg.EtcdPrefix, "etcd-prefix", "/tidehouse", "`prefix` of this cluster's keys in etcd")
	fs.BoolVar(&cfg.SharedEtcd, "shared-etcd", false, "do not compact etcd's history; its operator must")
	fs.StringVar(&cfg.S3, "s3", "", s3Usage)
	fs.StringVar(&cfg.Scaler, "scaler", "", "`address` of the service that starts and stops nodes")
	fs.StringVar(&cfg.Kube.Account, "kube-account", "",
		"`folder` of a Pod's service account, with which to start and stop nodes on Kubernetes")
	fs.StringVar(&cfg.Kube.Listen, "kube-listen", "", "`address` for Kubernetes' probes and external metrics, over HTTPS")
	fs.StringVar(&cfg.Kube.MetricsSecret, "kube-metrics-secret", "",
		"`name` of a Secret for that address's authority; it turns external metrics on")
	fs.DurationVar(&cfg.CheckpointEvery, "checkpoint-every", 30*time.Second, "how often a changed catalog is checkpointed to S3")
	fs.DurationVar(&cfg.Retention, "retention", time.Hour, "how long old versions and abandoned uploads stay")
	fs.BoolVar(&cfg.Restore, "restore", false, "rebuild a lost etcd from S3")
	fs.StringVar(&cfg.OpenAdmin, "open-admin", "", "the admin `calls` that need no secret on a loopback address: nodes or all")
	fs.StringVar(&cfg.Metrics, "metrics", "", metricsUsage)
	o.logs.define(fs)
	cmdline.ServerTLSFlags(fs, &o.tls)
}

func (o *metadOptions) run(ctx context.Context) error {
	cfg := o.cfg
	// Secrets have no flags, since other programs can read a command line.
	cfg.Secret, cfg.SecretFile = os.Getenv(rpc.SecretEnv), os.Getenv(rpc.SecretEnv+secret.FileSuffix)
	cfg.EncryptionKey, cfg.EncryptionKeyFile = os.Getenv(credential.KeyEnv), os.Getenv(credential.KeyEnv+secret.FileSuffix)
	cfg.EtcdPassword, cfg.EtcdToken = os.Getenv(cmdline.EnvName("etcd-password")), os.Getenv(rpc.EtcdTokenEnv)
	cfg.Etcd = cmdline.List(o.etcd)
	cfg.Retention = cmp.Or(cfg.Retention, time.Nanosecond) // In a Config, 0 stands for the default.
	cfg.Logger = o.logs.logger(os.Stderr)
	cfg.TLSCert, cfg.TLSKey, cfg.TLSCA, cfg.TLSServerName = o.tls.Cert, o.tls.Key, o.tls.CA, o.tls.ServerName
	return metasvc.Run(ctx, cfg)
}
