// Package backup copies a version of the catalog, with its packs, to another store and back.
//
// A backup's keys share no folder with a cluster's, so no collector ever takes them for its own.
package backup

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The folders of a store of backups.
const (
	indexFolder    = "backups/"
	contentsFolder = "backup-contents/"
	packFolder     = "backup-packs/"
)

// parallelCopies bounds memory too: each holds a piece of its pack.
const parallelCopies = 8

// ErrNotFound means that there is no such backup, or no such table in it.
var ErrNotFound = errors.New("not found")

// Store is the part of objstore.Store that backups use, at either end.
type Store interface {
	fmt.Stringer
	pack.Source
	pack.Sink
	Read(ctx context.Context, key string, m proto.Message) error
	Write(ctx context.Context, key string, m proto.Message) error
	List(ctx context.Context, folder string, visit func(key string, size int64)) error
}

var idPattern = regexp.MustCompile(`^[0-9]{8}T[0-9]{6}\.[0-9]{3}Z-[0-9a-f]{6}$`)

// newID sorts by time.
func newID(now time.Time) string {
	return now.UTC().Format("20060102T150405.000Z") + "-" + layout.NewID()[:6]
}

// ids returns those of the complete backups, oldest first.
func ids(ctx context.Context, s Store) ([]string, error) {
	var found []string
	err := s.List(ctx, indexFolder, func(key string, _ int64) {
		if id := strings.TrimPrefix(key, indexFolder); idPattern.MatchString(id) {
			found = append(found, id)
		}
	})
	slices.Sort(found)
	return found, err
}

// List returns the newest backups up to a limit, oldest first.
func List(ctx context.Context, s Store, limit int) ([]*storev1.BackupIndex, error) {
	all, err := ids(ctx, s)
	if err != nil {
		return nil, err
	}
	all = all[max(0, len(all)-limit):]
	indexes := make([]*storev1.BackupIndex, len(all))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelCopies)
	for i, id := range all {
		indexes[i] = &storev1.BackupIndex{}
		g.Go(func() error { return s.Read(ctx, indexFolder+id, indexes[i]) })
	}
	return indexes, g.Wait()
}

// Read returns what a complete backup holds. Without an id, it is the newest.
func Read(ctx context.Context, s Store, id string) (*storev1.BackupContents, error) {
	all, err := ids(ctx, s)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 0:
		return nil, fmt.Errorf("%w: %s holds no complete backup", ErrNotFound, s)
	case id == "":
		id = all[len(all)-1]
	case !slices.Contains(all, id):
		return nil, fmt.Errorf("%w: %s holds no backup %s", ErrNotFound, s, id)
	}
	contents := &storev1.BackupContents{}
	if err := s.Read(ctx, contentsFolder+id, contents); err != nil {
		return nil, err
	}
	if contents.Id != id {
		return nil, fmt.Errorf("%w: %s/%s holds backup %s", seal.ErrCorrupt, s, contentsFolder+id, contents.Id)
	}
	return contents, nil
}

// CheckDestination refuses a store that is a cluster's, or lies within one's layout. It looks at what is
// stored, since one server can have many names.
func CheckDestination(ctx context.Context, s *objstore.Store) error {
	if found, err := s.Exists(ctx, layout.Identity); err != nil {
		return err
	} else if found {
		return fmt.Errorf("%s holds a cluster; choose another prefix or bucket", s)
	}
	own := []string{layout.Identity + "/", layout.Packs, layout.Segments, layout.Spills, layout.Checkpoints, layout.Manifests}
	for outer, folder := s.Outer(); outer != nil; outer, folder = outer.Outer() {
		if !slices.Contains(own, folder) {
			continue
		}
		// The credentials may reach no further than the destination.
		if found, err := outer.Exists(ctx, layout.Identity); err != nil && !errors.Is(err, objstore.ErrDenied) {
			return err
		} else if found {
			return fmt.Errorf("%s is inside the layout of the cluster at %s; choose another prefix or bucket", s, outer)
		}
	}
	return nil
}
