package exec

import (
	"context"
	"sync"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// looksDamaged reports whether an error is one that the engine gives for a damaged block. The gateway checks every block
// that it passes on, so a table's block can only have been damaged in a cache.
func looksDamaged(err error) bool {
	const cannotReadAllData, tooLargeSizeCompressed, checksumDoesntMatch = 33, 39, 40
	const corruptedData, cannotDecompress, unknownCodec = 246, 271, 432
	return cherr.Has(err, cannotReadAllData, tooLargeSizeCompressed, checksumDoesntMatch, corruptedData, cannotDecompress, unknownCodec)
}

// scrub has this node and its peers check their caches of the tables that a query reads.
func (r *Runner) scrub(ctx context.Context, peers []*storev1.Member, tableIDs []string) {
	req := &clusterv1.ScrubRequest{TableIds: tableIDs}
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, m := range peers {
		wg.Go(func() {
			if peer, err := r.cfg.Peers.Client(m); err == nil {
				_, _ = peer.Scrub(ctx, req) // If it fails there again, the query does without that node.
			}
		})
	}
	if err := r.cfg.Mounts.Scrub(ctx, req.TableIds); err != nil {
		r.cfg.Log.Warn("cannot check the cache", "error", err)
	}
}
