package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

const backupURLUsage = "the `URL` of the backups: s3://bucket/prefix or http(s)://host:port/bucket/prefix"

// backupStore passes on what the command's own environment says about S3.
func backupStore(url string) *adminv1.BackupStore {
	env := objstore.EnvAccess()
	return &adminv1.BackupStore{
		Url: url, AccessKey: env.AccessKey, SecretKey: env.SecretKey, SessionToken: env.SessionToken, Region: env.Region, Endpoint: env.Endpoint,
	}
}

type backupJSON struct {
	ID      string `json:"id"`
	Time    string `json:"time"`
	Cluster string `json:"cluster"`
	Version uint64 `json:"version"`
	Tables  uint64 `json:"tables"`
	Packs   uint64 `json:"packs"`
	Bytes   uint64 `json:"bytes"`
}

func describeBackup(b *adminv1.Backup) backupJSON {
	taken := time.UnixMilli(b.GetUnixMillis()).UTC().Format(time.RFC3339)
	return backupJSON{b.GetId(), taken, b.GetClusterId(), b.GetVersion(), b.GetTables(), b.GetPacks(), b.GetBytes()}
}

func (a App) backup(ctx context.Context, args []string) error {
	c := a.adminCommand("backup", "", 0)
	c.late = "repeat the command to resume"
	to := c.String("to", "", backupURLUsage)
	asOf := c.String("as-of", "", "a retained `version`, or a snapshot's name, to copy instead of the current version")
	list := c.Bool("list", false, "list the backups that are there, and copy nothing")
	switch _, err := c.parse(args, 0, 0); {
	case err != nil:
		return err
	case *to == "":
		return usageError{errors.New("--to is required; see `tidehouse backup -h`")}
	case *list && *asOf != "":
		return usageError{errors.New("--list and --as-of do not go together")}
	case *list:
		return a.listBackups(ctx, c, *to)
	}
	r, err := ask(ctx, c, func(ctx context.Context, admin adminv1.AdminServiceClient) (*adminv1.BackupResponse, error) {
		return admin.Backup(ctx, &adminv1.BackupRequest{To: backupStore(*to), AsOf: *asOf})
	})
	if err != nil {
		return err
	}
	b := describeBackup(r.Backup)
	if *c.asJSON {
		return json.NewEncoder(a.Out).Encode(struct {
			backupJSON
			CopiedPacks uint64 `json:"copied_packs"`
			CopiedBytes uint64 `json:"copied_bytes"`
		}{b, r.CopiedPacks, r.CopiedBytes})
	}
	_, err = fmt.Fprintf(a.Out, "Backup %s holds version %d: %d tables, %d packs (%s), of which %d (%s) were new\n",
		b.ID, b.Version, b.Tables, b.Packs, humanize.IBytes(b.Bytes), r.CopiedPacks, humanize.IBytes(r.CopiedBytes))
	return err
}

func (a App) listBackups(ctx context.Context, c adminCommand, url string) error {
	r, err := ask(ctx, c, func(ctx context.Context, admin adminv1.AdminServiceClient) (*adminv1.ListBackupsResponse, error) {
		return admin.ListBackups(ctx, &adminv1.ListBackupsRequest{Store: backupStore(url)})
	})
	if err != nil {
		return err
	}
	backups := []backupJSON{}
	for _, b := range r.Backups {
		backups = append(backups, describeBackup(b))
	}
	if *c.asJSON {
		return json.NewEncoder(a.Out).Encode(map[string]any{"backups": backups})
	}
	table := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BACKUP\tCLUSTER\tVERSION\tTABLES\tSIZE")
	for _, b := range backups {
		fmt.Fprintf(table, "%s\t%.8s\t%d\t%d\t%s\n", b.ID, b.Cluster, b.Version, b.Tables, humanize.IBytes(b.Bytes))
	}
	return table.Flush()
}

func (a App) restore(ctx context.Context, args []string) error {
	c := a.adminCommand("restore", "", 0)
	c.late = "either all of the tables were restored, or none"
	from := c.String("from", "", backupURLUsage)
	id := c.String("backup", "", "the `id` of the backup, if not the newest")
	table := c.String("table", "", "the one `database.table` to restore, if not all")
	as := c.String("as", "", "another `database.table` for it to become")
	switch _, err := c.parse(args, 0, 0); {
	case err != nil:
		return err
	case *from == "":
		return usageError{errors.New("--from is required; to rebuild a lost etcd instead, run `tidehouse up --restore`")}
	case *as != "" && *table == "":
		return usageError{errors.New("--as needs --table")}
	}
	r, err := ask(ctx, c, func(ctx context.Context, admin adminv1.AdminServiceClient) (*adminv1.RestoreResponse, error) {
		return admin.Restore(ctx, &adminv1.RestoreRequest{From: backupStore(*from), BackupId: *id, Table: *table, As: *as})
	})
	if err != nil {
		return err
	}
	if *c.asJSON {
		return json.NewEncoder(a.Out).Encode(map[string]any{
			"backup": r.BackupId, "version": r.Version, "tables": r.Tables, "packs": r.Packs, "bytes": r.Bytes,
			"missing_secrets": describeMissing(r.MissingSecrets),
		})
	}
	_, err = fmt.Fprintf(a.Out, "Restored %d tables (%s) from backup %s as version %d\n%s",
		r.Tables, humanize.IBytes(r.Bytes), r.BackupId, r.Version, credential.Report(r.MissingSecrets))
	return err
}
