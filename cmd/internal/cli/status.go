package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/tidehouse/tidehouse/internal/model"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// statusJSON is what scripts read. Protobuf's own JSON would quote the 64-bit numbers and leave out zeros.
type statusJSON struct {
	Version uint64      `json:"version"`
	Epoch   uint64      `json:"epoch"`
	Nodes   []nodeJSON  `json:"nodes"`
	Format  uint32      `json:"format"`
	Metads  []metadJSON `json:"metads,omitempty"`
}

type metadJSON struct {
	Address      string `json:"address"`
	Leader       bool   `json:"leader"`
	Build        string `json:"build"`
	NewestFormat uint32 `json:"newest_format"`
}

type nodeJSON struct {
	ID           string `json:"id"`
	State        string `json:"state"`
	PID          int32  `json:"pid"`
	HTTP         string `json:"http"`
	Native       string `json:"native"`
	Buckets      uint32 `json:"buckets"`
	Group        string `json:"group"`
	ReadOnly     bool   `json:"read_only"`
	Benched      bool   `json:"benched"`
	Build        string `json:"build"`
	NewestFormat uint32 `json:"newest_format"`
}

func stateName(n *adminv1.Node) string {
	return strings.ToLower(strings.TrimPrefix(n.GetState().String(), "NODE_STATE_"))
}

func printStatusJSON(w io.Writer, s *adminv1.ClusterStatus) error {
	out := statusJSON{Version: s.GetVersion(), Epoch: s.GetEpoch(), Nodes: []nodeJSON{}, Format: s.GetFormat()}
	for _, n := range s.GetNodes() {
		out.Nodes = append(out.Nodes, nodeJSON{
			n.GetId(), stateName(n), n.GetPid(), n.GetHttp(), n.GetNative(), n.GetBuckets(),
			model.Group(n), n.GetReadOnly(), n.GetBenched(), n.GetBuild(), n.GetNewestFormat(),
		})
	}
	for _, m := range s.GetMetads() {
		out.Metads = append(out.Metads, metadJSON{m.GetAddress(), m.GetLeader(), m.GetBuild(), m.GetNewestFormat()})
	}
	return json.NewEncoder(w).Encode(out)
}

func printStatus(w io.Writer, s *adminv1.ClusterStatus) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tSTATE\tBUCKETS\tPID\tHTTP\tNATIVE\tGROUP\tBUILD\tNEWEST FORMAT")
	for _, n := range s.GetNodes() {
		state, group := stateName(n), model.Group(n)
		if n.GetBenched() {
			state += " (benched)"
		}
		if n.GetReadOnly() {
			group += " (read-only)"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\t%s\t%s\t%s\t%d\n",
			n.GetId(), state, n.GetBuckets(), n.GetPid(), n.GetHttp(), n.GetNative(), group, n.GetBuild(), n.GetNewestFormat())
	}
	if len(s.GetMetads()) > 0 {
		fmt.Fprintln(table, "\nMETAD\tROLE\tBUILD\tNEWEST FORMAT")
	}
	for _, m := range s.GetMetads() {
		role := "standby"
		if m.GetLeader() {
			role = "leader"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\n", m.GetAddress(), role, m.GetBuild(), m.GetNewestFormat())
	}
	fmt.Fprintf(table, "\nCatalog version %d, placement epoch %d, stored format %d\n", s.GetVersion(), s.GetEpoch(), s.GetFormat())
	return table.Flush()
}
