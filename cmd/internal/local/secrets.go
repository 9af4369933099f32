package local

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// nameMissingSecrets tells of those that no key opens, as after a restore. metad's own warnings go only to its log.
func (c *cluster) nameMissingSecrets(ctx context.Context, admin adminv1.AdminServiceClient) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if resp, err := admin.Secrets(ctx, &adminv1.SecretsRequest{}); err == nil && len(resp.Missing) > 0 {
		c.say.Print(credential.Report(resp.Missing))
	}
}
