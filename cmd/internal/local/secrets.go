package local

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// nameMissingSecrets prints the stored secrets that no key decrypts, as after a restore. metad warns of them only in its log.
func (c *cluster) nameMissingSecrets(ctx context.Context, admin adminv1.AdminServiceClient) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if resp, err := admin.Secrets(ctx, &adminv1.SecretsRequest{}); err == nil && len(resp.Missing) > 0 {
		c.console.Print(credential.Report(resp.Missing))
	}
}
