package compute

import (
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestAFailingEngineIsReplacedUnlessItsWorkExplainsIt(t *testing.T) {
	const never = time.Hour
	noMemory := cherr.New(cherr.MemoryLimitExceeded, "over the limit")
	always := func(p probe) func(time.Duration) probe { return func(time.Duration) probe { return p } }
	for name, c := range map[string]struct {
		at   func(time.Duration) probe
		want time.Duration
	}{
		"idle and out of memory":    {always(probe{err: noMemory}), idlePatience},
		"idle and silent":           {always(probe{err: errProbeTimeout}), idlePatience},
		"busy and silent":           {always(probe{err: errProbeTimeout, busy: true}), busyPatience},
		"only small queries run":    {always(probe{err: noMemory, busy: true}), memoryPatience},
		"a large query runs":        {always(probe{err: noMemory, busy: true, large: true}), never},
		"it ends and frees nothing": {func(d time.Duration) probe { return probe{noMemory, d <= never/2, d <= never/2} }, never/2 + idlePatience},
		"slow, and once out of memory": {func(d time.Duration) probe {
			if d == 2*memoryPatience {
				return probe{err: noMemory, busy: true}
			}
			return probe{err: errProbeTimeout, busy: true}
		}, busyPatience},
	} {
		var f failure
		var d time.Duration
		for replace := false; d < never; d += probeEvery {
			if f, replace = f.after(c.at(d), time.Unix(0, 0).Add(d)); replace {
				break
			}
		}
		if d != c.want {
			t.Errorf("%s: replaced after %v, want %v", name, d, c.want)
		}
	}
}
