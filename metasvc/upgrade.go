package metasvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (a *adminServer) Upgrade(ctx context.Context, req *adminv1.UpgradeRequest) (*adminv1.UpgradeResponse, error) {
	t := termOf(ctx)
	if err := t.upgrade(ctx, req.Format); err != nil {
		return nil, err
	}
	s, err := a.fullStatus(ctx, t)
	return &adminv1.UpgradeResponse{Status: s}, err
}

// fullStatus confirms the term, and returns the status with the metads.
func (a *adminServer) fullStatus(ctx context.Context, t *term) (*adminv1.ClusterStatus, error) {
	metads, _, err := t.etcd.Metads(ctx)
	if err != nil {
		return nil, err
	}
	s := t.status()
	for _, m := range metads {
		s.Metads = append(s.Metads, &adminv1.Metad{Address: m.Address, Leader: m.Address == a.addr, Build: m.Build, NewestFormat: m.NewestFormat})
	}
	slices.SortFunc(s.Metads, func(a, b *adminv1.Metad) int { return cmp.Compare(a.Address, b.Address) })
	return s, nil
}

// upgrade raises the cluster's format. Repeating it finishes one that was cut short.
func (t *term) upgrade(ctx context.Context, wanted uint32) error {
	t.upgrading.Lock()
	defer t.upgrading.Unlock()
	format, err := t.agree(ctx, wanted)
	for errors.Is(err, journal.ErrEnlisted) {
		format, err = t.agree(ctx, wanted)
	}
	if err != nil {
		return err
	}
	if err := t.journal.Use(t.alive, format); err != nil {
		return status.Errorf(codes.Unavailable, "format %d is agreed, but is not written yet; try again: %v", format, err)
	}
	return nil
}

// agree decides and stores the format while no node can join.
func (t *term) agree(ctx context.Context, wanted uint32) (format uint32, err error) {
	metads, revision, err := t.etcd.Metads(ctx)
	if err != nil {
		return 0, err
	}
	err = t.change(func(r *roster.Roster) (err error) {
		if format, err = chooseFormat(r.Format, wanted, metads, t.view.Get().placement.Members); err != nil || format == r.Format {
			return err
		}
		if err = t.journal.Agree(t.alive, format, revision); err == nil {
			r.Format = format
			t.log.Info("agreed on a new format", "format", format)
		} else if !errors.Is(err, journal.ErrEnlisted) {
			t.end(err) // The write may yet land.
		}
		return err
	})
	return format, err
}

// chooseFormat returns the format wanted, or for 0 the newest that any member reads, if all of them read it.
func chooseFormat(agreed, wanted uint32, metads []*storev1.Metad, nodes []*storev1.Member) (uint32, error) {
	type reader struct {
		name, build string
		newest      uint32
	}
	var readers []reader
	for _, m := range metads {
		readers = append(readers, reader{"metad " + m.Address, m.Build, m.NewestFormat})
	}
	for _, m := range nodes {
		readers = append(readers, reader{"node " + m.Id, m.Build, m.NewestFormat})
	}
	if wanted == 0 {
		for _, r := range readers {
			wanted = max(wanted, r.newest)
		}
	}
	if wanted < agreed {
		return 0, status.Errorf(codes.InvalidArgument, "the cluster writes format %d, and cannot go back to %d", agreed, wanted)
	}
	var behind []string
	for _, r := range readers {
		if r.newest < wanted {
			behind = append(behind, fmt.Sprintf("%s (build %s, up to format %d)", r.name, r.build, r.newest))
		}
	}
	if len(behind) > 0 {
		return 0, status.Errorf(codes.FailedPrecondition, "the cluster stays at format %d, since these cannot read format %d: %s", agreed, wanted, strings.Join(behind, ", "))
	}
	return wanted, nil
}
