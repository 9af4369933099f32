package scratch

import (
	"context"
	"errors"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// packBytes is the size up to which parts share a pack.
const packBytes = 64 << 20

// upload stores a table's parts in S3, and notes where. A crash after it leaves only orphans.
func (w *Writer) upload(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, parts []localPart) error {
	if err := stamp(def, parts); err != nil {
		return err
	}
	return w.uploadPacks(ctx, ticket, parts)
}

// stamp notes when parts were written, and when they expire.
func stamp(def *storev1.Table, parts []localPart) (err error) {
	for _, p := range parts {
		if p.Ttl, err = readTTL(p.dir, def); err != nil {
			return err
		}
		p.UnixSeconds = time.Now().Unix()
	}
	return nil
}

// uploadPacks makes as few packs as packBytes allows.
func (w *Writer) uploadPacks(ctx context.Context, ticket *meta.Ticket, parts []localPart) error {
	for len(parts) > 0 {
		n, bytes := 1, parts[0].Bytes
		for ; n < len(parts) && bytes+parts[n].Bytes <= packBytes; n++ {
			bytes += parts[n].Bytes
		}
		if err := w.uploadPack(ctx, ticket.NextPack(), parts[:n]); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return nil
}

func (w *Writer) uploadPack(ctx context.Context, name string, parts []localPart) error {
	dirs := make([]string, len(parts))
	for i, p := range parts {
		dirs[i] = p.dir
	}
	b, packed, err := pack.Build(name, dirs, w.store.Format)
	for i := range packed {
		err = errors.Join(err, checkComplete(dirs[i], packed[i].Index))
	}
	if err != nil {
		return err
	}
	if err := w.store.Upload(ctx, layout.Pack(name), b, b.Size()); err != nil {
		if ctx.Err() != nil {
			return err
		}
		return cherr.New(cherr.S3Error, "%v", err)
	}
	for i, p := range packed {
		parts[i].Location = p.Location
		w.gateway.Remember(p)
	}
	return nil
}
