package door

import (
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
)

// Publisher returns the node's.
func (d *Door) Publisher() publish.Publisher {
	return publish.Publisher{Engine: d.Engine, Meta: d.Meta, Mounts: d.Mounts, Log: d.Log}
}
