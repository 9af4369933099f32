package meta

import clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"

// NewHead returns the version that a reply describes in full: with a listing, and with every table that it lists.
func NewHead(whole *clusterv1.CurrentResponse) *Head { return (&Head{}).apply(whole) }
