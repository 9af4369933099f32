package publish

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// TakeOverSetting lets a statement publish to an Iceberg table that another table, or another cluster, has published to.
const TakeOverSetting = "take_over"

// options are a publication's settings.
type options struct {
	target              target
	except, binary      []string
	interval, retention time.Duration
	fileBytes           uint64
	minFiles            int
	// partitionsApart has FINAL applied within each partition.
	partitionsApart bool
	takeOver        bool
}

func readOptions(def *storev1.Publication) (o options, err error) {
	rest := maps.Clone(def.Settings)
	take := func(name string) string {
		defer delete(rest, name)
		return rest[name]
	}
	on := func(name string) bool { return settings.IsOn(take(name)) }
	number := func(name string, otherwise, least, most uint64) uint64 {
		if _, given := rest[name]; !given {
			return otherwise
		}
		n, wrong := strconv.ParseUint(take(name), 10, 64)
		if wrong != nil || n < least || n > most {
			err = cherr.New(cherr.BadArguments, "Setting %s must be a number from %d to %d", name, least, most)
		}
		return n
	}
	o = options{
		except:          def.Except,
		interval:        time.Duration(number("publish_interval_ms", 60_000, 100, 1<<32)) * time.Millisecond,
		retention:       time.Duration(number("snapshot_retention_seconds", 86_400, 0, 1<<32)) * time.Second,
		fileBytes:       number("target_file_bytes", 128<<20, 1, 1<<32),
		minFiles:        int(number("min_files_to_merge", 10, 2, 1<<30)),
		partitionsApart: on("do_not_merge_across_partitions_select_final"),
		takeOver:        on(TakeOverSetting),
	}
	for name := range strings.SplitSeq(take("binary_columns"), ",") {
		if name = strings.TrimSpace(name); name != "" {
			o.binary = append(o.binary, name)
		}
	}
	if err == nil {
		o.target, err = newTarget(rest)
	}
	return o, err
}
