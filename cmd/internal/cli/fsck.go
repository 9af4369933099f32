package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

func (a App) fsckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "fsck", Short: "Check the catalog against the bucket", Args: cmdline.Operands(0, 0)}
	api, asJSON := addAdminFlags(cmd, 0)
	api.afterTimeout = "the check has stopped"
	quick := cmd.Flags().Bool("quick", false, "check only that packs exist and are long enough, instead of reading all data")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := callAdmin(cmd.Context(), api, adminv1.AdminServiceClient.Fsck, &adminv1.FsckRequest{Quick: *quick})
		if err != nil {
			return err
		}
		if *asJSON {
			err = printFsckJSON(a.Out, r)
		} else {
			err = printFsck(a.Out, r, *quick)
		}
		if err == nil && faults(r) > 0 {
			err = fmt.Errorf("found %d missing, %d corrupt and %d orphaned", r.Missing, r.Corrupt, r.Orphaned)
		}
		return err
	}
	return cmd
}

func faults(r *adminv1.FsckResponse) uint64 { return r.Missing + r.Corrupt + r.Orphaned }

func problemName(f *adminv1.Finding) string {
	return strings.ToLower(strings.TrimPrefix(f.Problem.String(), "PROBLEM_"))
}

func printFsck(w io.Writer, r *adminv1.FsckResponse, quick bool) error {
	var out strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&out, "%-8s  %s", problemName(f), f.Key)
		if f.Part != "" {
			fmt.Fprintf(&out, "  table %s.%s, part %s", f.Database, f.Table, f.Part)
		}
		if f.Detail != "" {
			fmt.Fprintf(&out, "  (%s)", f.Detail)
		}
		out.WriteString("\n")
	}
	if r.Omitted > 0 {
		fmt.Fprintf(&out, "and %d more\n", r.Omitted)
	}
	fmt.Fprintf(&out, "Version %d: %d parts in %d packs (%s), %d catalog records; %d pending, %d outside the layout\n",
		r.Version, r.Parts, r.Packs, humanize.IBytes(r.Bytes), r.Records, r.Pending, r.Foreign)
	switch {
	case faults(r) > 0:
	case quick:
		out.WriteString("No faults, but the packs were not read\n")
	default:
		out.WriteString("No faults\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

type fsckJSON struct {
	OK       bool          `json:"ok"`
	Version  uint64        `json:"version"`
	Parts    uint64        `json:"parts"`
	Packs    uint64        `json:"packs"`
	Bytes    uint64        `json:"bytes"`
	Records  uint64        `json:"records"`
	Missing  uint64        `json:"missing"`
	Corrupt  uint64        `json:"corrupt"`
	Orphaned uint64        `json:"orphaned"`
	Pending  uint64        `json:"pending"`
	Foreign  uint64        `json:"foreign"`
	Findings []findingJSON `json:"findings"`
	Omitted  uint64        `json:"omitted"`
}

type findingJSON struct {
	Problem  string `json:"problem"`
	Key      string `json:"key"`
	Database string `json:"database,omitempty"`
	Table    string `json:"table,omitempty"`
	Part     string `json:"part,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

func printFsckJSON(w io.Writer, r *adminv1.FsckResponse) error {
	out := fsckJSON{
		OK: faults(r) == 0, Version: r.Version, Parts: r.Parts, Packs: r.Packs, Bytes: r.Bytes, Records: r.Records,
		Missing: r.Missing, Corrupt: r.Corrupt, Orphaned: r.Orphaned, Pending: r.Pending, Foreign: r.Foreign,
		Findings: []findingJSON{}, Omitted: r.Omitted,
	}
	for _, f := range r.Findings {
		out.Findings = append(out.Findings, findingJSON{problemName(f), f.Key, f.Database, f.Table, f.Part, f.Detail})
	}
	return json.NewEncoder(w).Encode(out)
}
