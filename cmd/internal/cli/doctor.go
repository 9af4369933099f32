package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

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

func (a App) doctor(ctx context.Context, args []string) error {
	client := sqlclient.Client{Format: "JSON"}
	f := newFlags("doctor", "")
	conn := f.connection(&client)
	admin := f.String("admin", "", "the `address` of the admin API, to find a node there instead of by --http")
	asJSON := f.Bool("json", false, "print the result as JSON")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	if err := conn.apply(); err != nil {
		return err
	}
	if *admin != "" && !f.given("http") {
		var err error
		if client.Addr, err = readyNode(ctx, adminCommand{flags: f, addr: admin, tls: conn.tls, timeout: new(10 * time.Second), late: "nothing was changed"}); err != nil {
			return err
		}
	}
	text := &strings.Builder{}
	if err := client.Run(ctx, "SELECT * FROM system.doctor", nil, text); err != nil {
		return conn.explain(err)
	}
	var result struct{ Data []diagnosis }
	if err := json.Unmarshal([]byte(text.String()), &result); err != nil {
		return fmt.Errorf("read the findings: %w", err)
	}
	report := doctorJSON{OK: !slices.ContainsFunc(result.Data, func(d diagnosis) bool { return d.Severity == "warning" }), Findings: result.Data}
	if *asJSON {
		return json.NewEncoder(a.Out).Encode(report)
	}
	return printDoctor(a.Out, report)
}

// readyNode returns the address of a node's HTTP interface.
func readyNode(ctx context.Context, c adminCommand) (string, error) {
	reply, err := ask(ctx, c, func(ctx context.Context, admin adminv1.AdminServiceClient) (*adminv1.StatusResponse, error) {
		return admin.Status(ctx, &adminv1.StatusRequest{})
	})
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
