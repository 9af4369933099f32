package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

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

func (a App) secrets(ctx context.Context, args []string) error {
	c := a.adminCommand("secrets", "", 15*time.Second)
	printKey := c.Bool("print-key", false, "print only the key that the cluster has made, to keep it safe")
	if _, err := c.parse(args, 0, 0); err != nil {
		return err
	}
	r, err := ask(ctx, c, func(ctx context.Context, admin adminv1.AdminServiceClient) (*adminv1.SecretsResponse, error) {
		return admin.Secrets(ctx, &adminv1.SecretsRequest{WithKey: *printKey})
	})
	switch {
	case err != nil:
		return err
	case *printKey && r.GeneratedKey == "":
		return errors.New("the cluster holds no key of its own: it has only those of " + credential.KeyEnv)
	case *printKey && *c.asJSON:
		return json.NewEncoder(a.Out).Encode(map[string]any{"key": r.GeneratedKey, "supplied": r.Supplied})
	case *printKey:
		if r.Supplied {
			fmt.Fprintln(a.Err, "This key opens only backups from before "+credential.KeyEnv+" was set.")
		}
		_, err = fmt.Fprintln(a.Out, r.GeneratedKey)
	case *c.asJSON:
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
