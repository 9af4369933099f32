package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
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

func (a App) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backup",
		Short:   "Copy a version to another bucket or prefix, or list the copies",
		Example: examples("backup --to s3://tidehouse/backups", "backup --to s3://tidehouse/backups --list"),
		Args:    cmdline.Operands(0, 0),
	}
	api, asJSON := addAdminFlags(cmd, 0)
	api.afterTimeout = "repeat the command to resume"
	f := cmd.Flags()
	to := f.String("to", "", backupURLUsage)
	asOf := f.String("as-of", "", "a retained `version`, or a snapshot's name, to copy instead of the current version")
	list := f.Bool("list", false, "list the backups that are there, and copy nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *to == "":
			return cmdline.Usagef("--to is required; see `tidehouse backup -h`")
		case *list && *asOf != "":
			return cmdline.Usagef("--list and --as-of do not go together")
		case *list:
			return a.listBackups(cmd.Context(), api, *to, *asJSON)
		}
		return a.backup(cmd.Context(), api, &adminv1.BackupRequest{To: backupStore(*to), AsOf: *asOf}, *asJSON)
	}
	return cmd
}

func (a App) backup(ctx context.Context, api *adminAPI, req *adminv1.BackupRequest, asJSON bool) error {
	r, err := callAdmin(ctx, api, adminv1.AdminServiceClient.Backup, req)
	if err != nil {
		return err
	}
	b := describeBackup(r.Backup)
	if asJSON {
		return json.NewEncoder(a.Out).Encode(struct {
			backupJSON
			CopiedPacks uint64 `json:"copied_packs"`
			CopiedBytes uint64 `json:"copied_bytes"`
			Nodes       uint32 `json:"nodes"`
		}{b, r.CopiedPacks, r.CopiedBytes, r.Nodes})
	}
	_, err = fmt.Fprintf(a.Out, "Backup %s holds version %d: %d tables, %d packs (%s), of which %d (%s) were new\n",
		b.ID, b.Version, b.Tables, b.Packs, humanize.IBytes(b.Bytes), r.CopiedPacks, humanize.IBytes(r.CopiedBytes))
	return err
}

func (a App) listBackups(ctx context.Context, api *adminAPI, url string, asJSON bool) error {
	r, err := callAdmin(ctx, api, adminv1.AdminServiceClient.ListBackups, &adminv1.ListBackupsRequest{Store: backupStore(url)})
	if err != nil {
		return err
	}
	backups := []backupJSON{}
	for _, b := range r.Backups {
		backups = append(backups, describeBackup(b))
	}
	if asJSON {
		return json.NewEncoder(a.Out).Encode(map[string]any{"backups": backups})
	}
	table := tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BACKUP\tCLUSTER\tVERSION\tTABLES\tSIZE")
	for _, b := range backups {
		fmt.Fprintf(table, "%s\t%.8s\t%d\t%d\t%s\n", b.ID, b.Cluster, b.Version, b.Tables, humanize.IBytes(b.Bytes))
	}
	return table.Flush()
}

func (a App) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore",
		Short:   "Bring tables back from a backup",
		Example: examples("restore --from s3://tidehouse/backups --table default.events --as default.old_events"),
		Args:    cmdline.Operands(0, 0),
	}
	api, asJSON := addAdminFlags(cmd, 0)
	api.afterTimeout = "either all of the tables were restored, or none"
	req, f := &adminv1.RestoreRequest{}, cmd.Flags()
	from := f.String("from", "", backupURLUsage)
	f.StringVar(&req.BackupId, "backup", "", "the `id` of the backup, if not the newest")
	f.StringVar(&req.Table, "table", "", "the one `database.table` to restore, if not all")
	f.StringVar(&req.As, "as", "", "another `database.table` for it to become")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *from == "":
			return cmdline.Usagef("--from is required; to rebuild a lost etcd instead, run `tidehouse up --restore`")
		case req.As != "" && req.Table == "":
			return cmdline.Usagef("--as needs --table")
		}
		req.From = backupStore(*from)
		return a.restore(cmd.Context(), api, req, *asJSON)
	}
	return cmd
}

func (a App) restore(ctx context.Context, api *adminAPI, req *adminv1.RestoreRequest, asJSON bool) error {
	r, err := callAdmin(ctx, api, adminv1.AdminServiceClient.Restore, req)
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(a.Out).Encode(map[string]any{
			"backup": r.BackupId, "version": r.Version, "tables": r.Tables, "packs": r.Packs, "bytes": r.Bytes,
			"missing_secrets": describeMissing(r.MissingSecrets), "nodes": r.Nodes,
		})
	}
	_, err = fmt.Fprintf(a.Out, "Restored %d tables (%s) from backup %s as version %d\n%s",
		r.Tables, humanize.IBytes(r.Bytes), r.BackupId, r.Version, credential.Report(r.MissingSecrets))
	return err
}
