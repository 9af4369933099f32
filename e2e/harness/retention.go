package harness

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// ShortRetention is how long a cluster with WithShortRetention keeps old versions.
const ShortRetention = 2 * time.Second

// WithShortRetention is the options of a cluster that collects old versions within seconds.
var WithShortRetention = testcluster.Options{Flags: []string{"--retention", ShortRetention.String()}, Env: CheckpointsOften}

// OutlastRetention returns once collection has had its chance at all that is dead by now. Where something
// rightly holds it back, there is nothing but the clock to show that.
func OutlastRetention(t testing.TB) {
	t.Helper()
	end := time.Now().Add(3 * ShortRetention)
	Eventually(t, func(context.Context) error {
		if time.Now().Before(end) {
			return errors.New("retention has not passed")
		}
		return nil
	})
}
