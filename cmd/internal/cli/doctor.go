package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// diagnosis is a row of system.doctor.
type diagnosis struct {
	Severity string  `json:"severity"`
	Check    string  `json:"check"`
	Cause    string  `json:"cause"`
	Group    string  `json:"compute_group,omitempty"`
	Database string  `json:"database,omitempty"`
	Table    string  `json:"table,omitempty"`
	Value    float64 `json:"value"`
	Problem  string  `json:"problem"`
	Advice   string  `json:"advice,omitempty"`
}

type doctorJSON struct {
	OK       bool        `json:"ok"`
	Findings []diagnosis `json:"findings"`
}

func (a App) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Name what is wrong, and what to do about it", Args: cmdline.Operands(0, 0)}
	client := sqlclient.Client{Format: "JSON"}
	conn := addConnectionFlags(cmd, &client)
	api := &adminAPI{tls: conn.tls, timeout: 10 * time.Second, afterTimeout: "nothing was changed"}
	cmd.Flags().StringVar(&api.addr, "admin", "", "the `address` of the admin API, to find a node there instead of by --http")
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := conn.apply(); err != nil {
			return err
		}
		if api.addr != "" && !cmd.Flags().Changed("http") {
			if client.Addr, err = readyNode(cmd.Context(), api); err != nil {
				return err
			}
		}
		report, err := examine(cmd.Context(), conn)
		if err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(a.Out).Encode(report)
		}
		return printDoctor(a.Out, report)
	}
	return cmd
}

// examine reads system.doctor.
func examine(ctx context.Context, conn connection) (doctorJSON, error) {
	var text bytes.Buffer
	if err := conn.client.Run(ctx, "SELECT * FROM system.doctor", nil, &text); err != nil {
		return doctorJSON{}, conn.explain(err)
	}
	var result struct{ Data []diagnosis }
	if err := json.Unmarshal(text.Bytes(), &result); err != nil {
		return doctorJSON{}, fmt.Errorf("read the findings: %w", err)
	}
	warned := slices.ContainsFunc(result.Data, func(d diagnosis) bool { return d.Severity == "warning" })
	return doctorJSON{OK: !warned, Findings: result.Data}, nil
}

// readyNode returns the address of a node's HTTP interface.
func readyNode(ctx context.Context, api *adminAPI) (string, error) {
	reply, err := callAdmin(ctx, api, adminv1.AdminServiceClient.Status, &adminv1.StatusRequest{})
	if err != nil {
		return "", err
	}
	for _, n := range reply.GetStatus().GetNodes() {
		if n.State == adminv1.NodeState_NODE_STATE_READY {
			return n.Http, nil
		}
	}
	return "", errors.New("no node is ready, so nothing can be examined: start one, and see `tidehouse status`")
}

func printDoctor(w io.Writer, report doctorJSON) error {
	var out strings.Builder
	for _, d := range report.Findings {
		fmt.Fprintf(&out, "%s (%s): %s\n", d.Severity, d.Check, printable(d.Problem))
		if d.Advice != "" {
			fmt.Fprintf(&out, "  %s\n", printable(d.Advice))
		}
		out.WriteString("\n")
	}
	if report.OK {
		out.WriteString("No problems found\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// printable keeps other users' queries and names from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
