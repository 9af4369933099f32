package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

type missingJSON struct {
	Owner     string   `json:"owner"`
	Names     []string `json:"names"`
	Statement string   `json:"statement"`
}

func describeMissing(missing []*adminv1.MissingSecret) []missingJSON {
	all := []missingJSON{}
	for _, m := range missing {
		all = append(all, missingJSON{m.Owner, m.Names, m.Statement})
	}
	return all
}

func (a App) secretsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "secrets",
		Short:   "Tell how stored secrets are encrypted, and name those to give again",
		Example: examples("secrets --print-key > tidehouse.key"),
		Args:    cmdline.Operands(0, 0),
	}
	api, asJSON := addAdminFlags(cmd, 15*time.Second)
	printKey := cmd.Flags().Bool("print-key", false, "print only the key that the cluster has made, to keep it safe")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := callAdmin(cmd.Context(), api, adminv1.AdminServiceClient.Secrets, &adminv1.SecretsRequest{WithKey: *printKey})
		if err != nil {
			return err
		}
		return a.printSecrets(r, *printKey, *asJSON)
	}
	return cmd
}

func (a App) printSecrets(r *adminv1.SecretsResponse, keyOnly, asJSON bool) (err error) {
	switch {
	case keyOnly && r.GeneratedKey == "":
		return errors.New("the cluster holds no key of its own: it has only those of " + credential.KeyEnv)
	case keyOnly && asJSON:
		return json.NewEncoder(a.Out).Encode(map[string]any{"key": r.GeneratedKey, "supplied": r.Supplied})
	case keyOnly:
		if r.Supplied {
			fmt.Fprintln(a.Err, "This key opens only backups from before "+credential.KeyEnv+" was set.")
		}
		_, err = fmt.Fprintln(a.Out, r.GeneratedKey)
	case asJSON:
		return json.NewEncoder(a.Out).Encode(map[string]any{
			"encrypted": r.Encrypted, "supplied": r.Supplied, "settled": r.Settled, "missing": describeMissing(r.Missing),
		})
	default:
		_, err = fmt.Fprint(a.Out, describeKeys(r), credential.Report(r.Missing))
	}
	return err
}

func describeKeys(r *adminv1.SecretsResponse) string {
	key := "the key that the cluster has made. Only etcd has it: keep a copy of `tidehouse secrets --print-key`"
	if r.Supplied {
		key = "the first key of " + credential.KeyEnv
	}
	switch {
	case !r.Encrypted:
		return "Secrets are stored in the clear, until `tidehouse upgrade` raises the stored format.\n"
	case !r.Settled:
		return "Secrets are being encrypted anew, by the next checkpoint, with " + key + ".\n"
	}
	return "Secrets are encrypted with " + key + ".\n"
}
